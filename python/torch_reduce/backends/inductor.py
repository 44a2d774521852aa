"""TorchInductor, through torch.compile.

---
call: torch.compile(f{options})
stages: [eager, aot_eager, aot_eager_decomp_partition, inductor]
subsystems: [patterns, pre_grad_passes, joint_graph_passes, post_grad_passes, cudagraphs, lowerings]
neighbours: [cudagraphs]
switches: [torch._inductor.config.emulate_precision_casts]
builds_kernels: true
align_random: torch._inductor.config.fallback_random = True
own_arguments: [mode, options]
options:
  dynamic:
    values: ["True"]
  mode:
    subject: the compile mode
    values: ['"reduce-overhead"']
    # Tuning a product or a convolution takes minutes.
    slow_values: ['"max-autotune"']
    slow_ops: [mm, bmm, addmm, addbmm, baddbmm, _addmm_activation, _int_mm, _scaled_mm, matmul,
      linear, bilinear, einsum, conv1d, conv2d, conv3d, conv_transpose1d, conv_transpose2d,
      conv_transpose3d, convolution, _convolution, convolution_backward]
"""
