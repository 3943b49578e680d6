"""timm's families of picture networks, each as far as the features that its classifier reads."""

from collections.abc import Sequence

from lamella.errors import ModelFileError
from lamella.nn.layers import Activation, Add, GlobalAvgPool, MaxPool2D, Multiply
from lamella.pretrained.weights import Stack


def resnet(stack: Stack) -> None:
    """Four stages of residual blocks, of two convolutions or of three. All but the first halve the picture."""
    stack.convolution("conv1", 2)
    stack.batch_norm("bn1", "relu")
    stack.add("maxpool", MaxPool2D(3, 2, 1))
    for stage in range(1, 5):
        for position, block in stack.numbered(f"layer{stage}"):
            source, stride = stack.last, 2 if stage > 1 and position == 0 else 1
            strides = (1, stride, 1) if stack.has(f"{block}.conv3") else (stride, 1)
            for number, own in enumerate(strides, 1):
                stack.convolution(f"{block}.conv{number}", own)
                stack.batch_norm(f"{block}.bn{number}", "relu" if number < len(strides) else "identity")
            change = stack.last
            if stack.has(f"{block}.downsample"):
                stack.convolution(f"{block}.downsample.0", stride, source)
                source = stack.batch_norm(f"{block}.downsample.1")
            stack.add(f"{block}.sum", Add(inputs=(source, change)))
            stack.add(block, Activation("relu"))
    stack.add("global_pool", GlobalAvgPool())


def mobilenet_large(stack: Stack) -> None:
    """MobileNetV3-large."""
    _mobilenet(stack, strides=(1, 2, 2, 2, 1, 2), relu_stages=3)


def mobilenet_small(stack: Stack) -> None:
    """MobileNetV3-small."""
    _mobilenet(stack, strides=(2, 2, 2, 1, 2), relu_stages=2)


def efficientnet(stack: Stack) -> None:
    """EfficientNet, as trained in PyTorch."""
    stack.convolution("conv_stem", 2)
    stack.batch_norm("bn1", "swish")
    for stage, stride in enumerate((1, 2, 2, 2, 1, 2, 1)):
        _inverted_residuals(stack, stage, stride, "swish", ("swish", "sigmoid"))
    stack.convolution("conv_head")
    stack.batch_norm("bn2", "swish")
    stack.add("global_pool", GlobalAvgPool())


def _mobilenet(stack: Stack, strides: Sequence[int], relu_stages: int) -> None:
    stack.convolution("conv_stem", 2)
    stack.batch_norm("bn1", "hard_swish")
    for stage, stride in enumerate(strides):
        activation = "relu" if stage < relu_stages else "hard_swish"
        _inverted_residuals(stack, stage, stride, activation, ("relu", "hard_sigmoid6"))
    stack.convolution(f"blocks.{len(strides)}.0.conv")
    stack.batch_norm(f"blocks.{len(strides)}.0.bn1", "hard_swish")
    stack.add("global_pool", GlobalAvgPool())
    stack.dense("conv_head", "hard_swish")


def _inverted_residuals(
    stack: Stack, stage: int, stride: int, activation: str, gate: tuple[str, str]
) -> None:
    """A stage of blocks that widen, filter each channel, perhaps weigh the channels, and narrow again."""
    if not stack.has(f"blocks.{stage}"):
        raise ModelFileError(f"Its weights lack blocks.{stage}.")
    for position, block in stack.numbered(f"blocks.{stage}"):
        source, width = stack.last, _width(stack)
        widens, own_stride = stack.has(f"{block}.conv_pwl"), 1 if position else stride
        norms = iter(f"{block}.bn{number}" for number in (1, 2, 3))
        if widens:
            stack.convolution(f"{block}.conv_pw")
            stack.batch_norm(next(norms), activation)
        stack.depthwise(f"{block}.conv_dw", own_stride)
        filtered = stack.batch_norm(next(norms), activation)
        if stack.has(f"{block}.se"):
            stack.add(f"{block}.se.pool", GlobalAvgPool())
            stack.dense(f"{block}.se.conv_reduce", gate[0])
            weights = stack.dense(f"{block}.se.conv_expand", gate[1])
            stack.add(f"{block}.se", Multiply(inputs=(filtered, weights)))
        stack.convolution(f"{block}.conv_pwl" if widens else f"{block}.conv_pw")
        change = stack.batch_norm(next(norms))
        if own_stride == 1 and _width(stack) == width:
            stack.add(block, Add(inputs=(source, change)))


def _width(stack: Stack) -> int:
    """The channels after a block. Its last parameter is a batch norm's."""
    return len(next(reversed(stack.params.values())))
