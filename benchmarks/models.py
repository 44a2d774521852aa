"""Full-size models, each as a module and its input. The weights are seeded unless asked for."""

from typing import Any

import torch
from torch import Tensor, nn

Sample = tuple[nn.Module, Tensor]


class FirstOutput(nn.Module):
    def __init__(self, model: nn.Module, **fixed: Any) -> None:
        super().__init__()
        self.model = model
        self.fixed = fixed

    def forward(self, x: Tensor) -> Tensor:
        return self.model(x, **self.fixed)[0]


def resnet50(pretrained: bool = False) -> Sample:
    torch.manual_seed(0)
    if pretrained:
        from transformers import ResNetForImageClassification

        model = FirstOutput(ResNetForImageClassification.from_pretrained("microsoft/resnet-50"))
    else:
        import torchvision

        model = torchvision.models.resnet50()
    return model.eval(), torch.randn(1, 3, 224, 224)


def vit(pretrained: bool = False) -> Sample:
    from transformers import ViTConfig
    from transformers import ViTForImageClassification as ViT

    torch.manual_seed(0)
    model = ViT.from_pretrained("google/vit-base-patch16-224") if pretrained else ViT(ViTConfig())
    return FirstOutput(model).eval(), torch.randn(1, 3, 224, 224)


def bert(pretrained: bool = False) -> Sample:
    from transformers import BertConfig
    from transformers import BertModel as Bert

    torch.manual_seed(0)
    name = "google-bert/bert-base-uncased"
    model = Bert.from_pretrained(name) if pretrained else Bert(BertConfig())
    return FirstOutput(model).eval(), torch.randint(30522, (2, 32))


def gpt2(pretrained: bool = False) -> Sample:
    from transformers import GPT2Config
    from transformers import GPT2LMHeadModel as GPT2

    torch.manual_seed(0)
    model = GPT2.from_pretrained("openai-community/gpt2") if pretrained else GPT2(GPT2Config())
    return FirstOutput(model, use_cache=False).eval(), torch.randint(50257, (1, 32))


def gpt2_with_one_erf() -> Sample:
    """Only its middle layer has the exact GELU, so that a fault can be planted in one op."""
    wrapper, tokens = gpt2()
    wrapper.model.transformer.h[6].mlp.act = nn.GELU()
    return wrapper, tokens


class DenseLayer(nn.Module):
    def __init__(self, channels: int, growth: int) -> None:
        super().__init__()
        self.body = nn.Sequential(
            *norm_and_conv(channels, 2 * growth, 1), *norm_and_conv(2 * growth, growth, 3)
        )

    def forward(self, x: Tensor) -> Tensor:
        return torch.cat([x, self.body(x)], 1)


def norm_and_conv(channels: int, out: int, kernel: int) -> list[nn.Module]:
    conv = nn.Conv3d(channels, out, kernel, padding=kernel // 2, bias=False)
    return [nn.BatchNorm3d(channels), nn.ReLU(), conv]


def densenet_3d(side: int = 64) -> Sample:
    torch.manual_seed(0)
    channels, growth = 16, 8
    layers = [nn.Conv3d(2, channels, 7, 2, 3, bias=False), nn.MaxPool3d(3, 2, 1)]
    for block, depth in enumerate((3, 4, 3)):
        if block > 0:
            layers += [*norm_and_conv(channels, channels // 2, 1), nn.AvgPool3d(2)]
            channels //= 2
        layers += [DenseLayer(channels + growth * index, growth) for index in range(depth)]
        channels += growth * depth
    head = [nn.AdaptiveAvgPool3d(1), nn.Flatten(), nn.Linear(channels, 2)]
    return nn.Sequential(*layers, *head).eval(), torch.randn(4, 2, side, side, side)
