"""No compiler, to compare eager with another device, dtype or release.

---
call: f
compiles: false
"""
