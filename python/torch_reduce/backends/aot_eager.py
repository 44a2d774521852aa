"""Dynamo and AOTAutograd.

---
stages: [eager, aot_eager]
"""
