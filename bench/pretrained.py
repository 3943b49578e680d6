"""Pretrained networks beside PyTorch and ONNX Runtime, in interleaved rounds; a whole job; and accuracy.

taskset -c 0 python -m bench.pretrained inference --threads 1
"""

import argparse
import itertools
import json
import statistics
import subprocess
import sys
import tempfile
import time
import zipfile
from pathlib import Path

import numpy as np
from PIL import Image

import lamella as lm
from bench import machine, markdown
from bench.processes import CACHE, ROOT, environment
from lamella.graph.value import ancestry
from lamella.nn.lowering import lower
from lamella.pretrained.names import NAMES
from lamella.resources import thread_count

DATA = ROOT.parent / "shared" / "data"
PHOTOS = DATA / "photos" / "ants_bees.zip"
BATCH = 32
TOKENS = 32

# What a careful user would write: workers to decode, JPEGs at reduced scale, channels last, and no gradients.
PEER_SCRIPT = """
import os, sys
import timm, torch
from PIL import Image
from sklearn.linear_model import LogisticRegression
from torchvision.datasets import ImageFolder
model = timm.create_model("hf-hub:" + sys.argv[2], pretrained=True, num_classes=0)
model = model.eval().to(memory_format=torch.channels_last)
transform = timm.data.create_transform(**timm.data.resolve_data_config({}, model=model))
def load(path):
    picture = Image.open(path)
    picture.draft("RGB", (256, 256))
    return picture.convert("RGB")
def features(part):
    data = ImageFolder(os.path.join(sys.argv[1], part), transform, loader=load)
    batches = torch.utils.data.DataLoader(data, 8, num_workers=len(os.sched_getaffinity(0)) // 2)
    with torch.inference_mode():
        found = [model(x.contiguous(memory_format=torch.channels_last)) for x, _ in batches]
    return torch.cat(found).numpy(), data.targets
print(LogisticRegression(max_iter=1000).fit(*features("train")).score(*features("test")))
"""


def raced(contenders, rounds, least_seconds=0.15):
    """Each function's median seconds for a call."""
    seconds = {name: [] for name in contenders}
    for run in contenders.values():
        run()
        run()
    for _ in range(rounds):
        for name, run in contenders.items():
            began, calls = time.perf_counter(), 0
            while time.perf_counter() - began < least_seconds:
                run()
                calls += 1
            seconds[name].append((time.perf_counter() - began) / calls)
    return {name: statistics.median(own) for name, own in seconds.items()}


def is_text(name):
    return not NAMES[name].startswith("timm/")


def torch_model(name):
    """It gives a picture's logits, or the mean of a text's tokens."""
    import timm
    import torch

    if not is_text(name):
        return timm.create_model(f"hf-hub:{NAMES[name]}", pretrained=True).eval()
    import transformers

    class Pooled(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.bert = transformers.AutoModel.from_pretrained(NAMES[name], add_pooling_layer=False)

        def forward(self, tokens):
            return self.bert(tokens)[0].mean(1)

    return Pooled().eval()


def folded(model):
    """With each batch norm folded into the convolution before it, as PyTorch advises for inference."""
    import torch

    for parent in list(model.modules()):
        for (first, convolution), (second, norm) in itertools.pairwise(list(parent.named_children())):
            if isinstance(convolution, torch.nn.Conv2d) and isinstance(norm, torch.nn.BatchNorm2d):
                setattr(parent, first, torch.nn.utils.fuse_conv_bn_eval(convolution, norm))
                setattr(parent, second, getattr(norm, "act", torch.nn.Identity()))
    return model


def inputs(name, rows):
    """The same examples for Lamella and for PyTorch, but for the scaling, which only Lamella's time includes."""
    import torch

    random = np.random.default_rng(0)
    if is_text(name):
        tokens = random.integers(1000, 20_000, (rows, TOKENS))
        return tokens.astype(np.float32), torch.tensor(tokens)
    pixels = random.integers(256, size=(rows, 224, 224, 3), dtype=np.uint8)
    return pixels, torch.tensor(pixels / np.float32(64) - 2).permute(0, 3, 1, 2)


def ort_session(name, model, threads):
    import onnxruntime
    import torch

    if not (path := CACHE / f"{name}.onnx").exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        example = inputs(name, 2)[1].contiguous()
        torch.onnx.export(model, (example,), path, dynamic_shapes=[{0: "rows"}], verbose=False)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.add_session_config_entry("session.force_spinning_stop", "1")
    return onnxruntime.InferenceSession(path, options)


def multiply_adds(net):
    """Of one example's products with weights."""
    graph = lower(net.blueprint, {"input": TOKENS})
    products = (x for x in ancestry(graph.results()) if x.op in ("matmul", "conv2d", "depthwise"))
    return sum(x.size // x.width * x.inputs[1].size for x in products)


def inference(names, threads, rounds):
    import torch

    rows, peak = [], machine.describe(threads)["peak_gflops"]
    for name in names:
        net, model = lm.zoo.pretrained(name, threads=threads), torch_model(name)
        session = ort_session(name, model, threads)
        model = folded(model).to(memory_format=torch.channels_last)
        for count in (1, 8 if name == "resnet50" else 16):
            ours, theirs = inputs(name, count)
            feeds = {session.get_inputs()[0].name: theirs.contiguous().numpy()}
            with torch.inference_mode():
                contenders = {
                    "ours": lambda net=net, ours=ours: net.output(ours),
                    "eager": lambda model=model, theirs=theirs: model(theirs),
                    "ort": lambda session=session, feeds=feeds: session.run(None, feeds),
                }
                seconds = list(raced(contenders, rounds).values())
            rates = [f"{count * (TOKENS if is_text(name) else 1) / own:,.0f}" for own in seconds]
            share = 2e-9 * count * multiply_adds(net) / seconds[0] / peak
            ratios = [markdown.ratio(own / seconds[0]) for own in seconds[1:]]
            rows.append([f"`{name}`", count, *rates, *ratios, f"{share:.0%}"])
    header = ["Network", "Batch", "Lamella", "PyTorch", "ONNX Runtime", "Over PyTorch", "Over ONNX Runtime"]
    return markdown.table([*header, "Of the peak"], rows)


def fine_tuning(names, threads, rounds):
    """The same layers are trained on both sides. Only Lamella's time includes augmentation."""
    import torch

    rows = []
    for name in names:
        (ours, theirs), labels = inputs(name, BATCH), np.arange(BATCH) % 6
        net = lm.Network.from_spec(
            {"backbone": name, "fine_tune": True, "layers": ["output"]}, threads=threads
        )
        net.fit(ours, labels)
        tuned = {layer.name for layer in net.blueprint.spec.layers if not layer.frozen}
        model = torch_model(name)
        for key, parameter in model.named_parameters():
            own = key.removeprefix("bert.").replace(".", "_")
            parameter.requires_grad_(any(own.startswith(f"{layer}_") for layer in tuned) and ".bn" not in key)
        if is_text(name):
            model = torch.nn.Sequential(model, torch.nn.Linear(384, 6))
        else:
            model.reset_classifier(6)
            model = model.to(memory_format=torch.channels_last)
        adam = torch.optim.Adam([x for x in model.parameters() if x.requires_grad], 1e-4, fused=True)

        def step(model=model, adam=adam, theirs=theirs, labels=labels):
            adam.zero_grad()
            torch.nn.functional.cross_entropy(model(theirs), torch.tensor(labels)).backward()
            adam.step()

        fit = lambda net=net, ours=ours, labels=labels: net.fit(ours, labels)  # noqa: E731
        seconds = list(raced({"ours": fit, "torch": step}, rounds).values())
        rows.append([f"`{name}`", *map(markdown.duration, seconds), markdown.ratio(seconds[1] / seconds[0])])
    return markdown.table([f"A step of {BATCH}", "Lamella", "PyTorch", "Ratio"], rows)


def job(names, threads, rounds, copies=1, zoom=1):
    """From a folder to a score, start-up included, and for Lamella the model file and the report."""
    rows = []
    with tempfile.TemporaryDirectory() as folder:
        count = _photographs(Path(folder, "photos"), copies, zoom)
        for name in (name for name in names if not is_text(name)):
            commands = [
                [sys.executable, "-m", "lamella", "train", "photos", "--backbone", name],
                [sys.executable, "-c", PEER_SCRIPT, "photos", NAMES[name]],
            ]
            seconds = np.median(
                [[_seconds(command, folder) for command in commands] for _ in range(rounds)], 0
            )
            ratio = markdown.ratio(seconds[1] / seconds[0])
            rows.append([f"{count:,}", 256 * zoom, f"`{name}`", *map(markdown.duration, seconds), ratio])
    header = ["Photographs", "Shorter side", "Backbone", "Lamella", "timm and scikit-learn", "Ratio"]
    return markdown.table(header, rows)


def _photographs(folder, copies, zoom):
    """Those of ants_bees, perhaps enlarged. Each copy is turned a little further, so that no two are alike."""
    zipfile.ZipFile(PHOTOS).extractall(folder)
    files = list(folder.glob("*/*/*"))
    for file in files if copies * zoom > 1 else ():
        picture = Image.open(file).convert("RGB")
        picture = picture.resize((zoom * picture.width, zoom * picture.height), Image.Resampling.BILINEAR)
        file.unlink()
        for copy in range(copies):
            picture.rotate(2 * copy).save(file.with_name(f"{file.stem}-{copy}.jpg"), quality=90)
    return len(files) * copies


def _seconds(command, folder):
    began, settings = time.perf_counter(), environment(HF_HUB_OFFLINE="1")
    subprocess.run(command, cwd=folder, env=settings, check=True, capture_output=True)
    return time.perf_counter() - began


def accuracy(names, threads, rounds, **settings):
    """Each of `rounds` seeds, on ants_bees or on 500 of TREC's questions."""
    from lamella.model.memo import remembering

    rows = []
    for name in names:
        with remembering(), tempfile.TemporaryDirectory() as folder:
            source, test = (
                (_questions(folder), DATA / "text" / "trec_test.csv.gz") if is_text(name) else (PHOTOS, None)
            )
            scores = [
                lm.workflows.train(
                    source, test=test, backbone=name, seed=seed, threads=threads, **settings
                ).metrics
                for seed in range(rounds)
            ]
        found = [own["accuracy"] for own in scores]
        losses = statistics.mean(own["log_loss"] for own in scores)
        rows.append(
            [f"`{name}`", *(f"{x:.3f}" for x in (statistics.mean(found), min(found), max(found), losses))]
        )
    return markdown.table(
        [json.dumps(settings) if settings else "Frozen", "Mean", "Least", "Most", "Log loss"], rows
    )


def _questions(folder):
    import pyarrow.csv

    pyarrow.csv.write_csv(
        pyarrow.csv.read_csv(DATA / "text" / "trec.csv.gz")[:500], path := Path(folder, "trec.csv")
    )
    return path


SECTIONS = {
    "inference": inference,
    "step": fine_tuning,
    "job": job,
    "long-job": lambda *arguments: job(*arguments, copies=5, zoom=2),
    "accuracy": accuracy,
    "fine-tuned": lambda *arguments: accuracy(*arguments, fine_tune=True),
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("section", choices=SECTIONS)
    parser.add_argument("names", nargs="*", default=list(NAMES), help="short names; by default all")
    parser.add_argument("--threads", type=int, default=thread_count(None))
    parser.add_argument("--rounds", type=int, default=5, help="rounds of timing, or seeds")
    options = parser.parse_args()
    if options.section in ("inference", "step"):
        import torch

        torch.set_num_threads(options.threads)
    print(SECTIONS[options.section](options.names, options.threads, options.rounds))


if __name__ == "__main__":
    main()
