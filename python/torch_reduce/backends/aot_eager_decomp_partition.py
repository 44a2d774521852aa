"""Dynamo and AOTAutograd, with the decompositions and the partitioner of Inductor.

---
stages: [eager, aot_eager, aot_eager_decomp_partition]
subsystems: [decomposition]
"""
