"""No compiler, to compare one device with another.

---
call: f
compiles: false
"""
