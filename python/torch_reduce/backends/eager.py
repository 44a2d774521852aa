"""Dynamo alone.

---
stages: [eager]
"""
