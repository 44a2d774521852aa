"""Tells a wrong number from rounding, for any Python callable. docs/oracles.md gives the rule."""
