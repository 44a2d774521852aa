"""Checks the program that Inductor generates, launch by launch."""
