"""Autocast on the fake GPU: products run in the lower precision, and a few operators in fp32."""

import torch

_KEY = "AutocastPrivateUse1"
_PRODUCTS = "addmm baddbmm bmm conv1d conv2d linear matmul mm scaled_dot_product_attention"
_IN_FP32 = "cross_entropy_loss layer_norm mse_loss"
# A library's kernels last as long as it does.
_others, _aten = torch.library.Library("_", "IMPL"), torch.library.Library("aten", "IMPL")


def register(device_type):
    _others.fallback(torch.library.fallthrough_kernel, _KEY)
    for name in _PRODUCTS.split():
        _aten.impl(name, _casting(name, lambda: torch.get_autocast_dtype(device_type)), _KEY)
    for name in _IN_FP32.split():
        _aten.impl(name, _casting(name, lambda: torch.float32), _KEY)


def _casting(name, dtype):
    operator = getattr(torch.ops.aten, name).default
    autocast = torch._C.DispatchKeySet(torch._C._dispatch_key_parse(_KEY))

    def cast(value):
        is_float = isinstance(value, torch.Tensor) and value.is_floating_point()
        return value.to(dtype()) if is_float else value

    def kernel(*args, **kwargs):
        with torch._C._ExcludeDispatchKeyGuard(autocast):
            return operator(*map(cast, args), **kwargs)

    return kernel
