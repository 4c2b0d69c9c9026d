"""Signs that a script trains or runs a neural network, which takes far longer on a CPU."""

import re
from collections.abc import Iterator
from functools import lru_cache

from hpcsubmit.model.regexes import lazy_re
from hpcsubmit.shell.gpu_signs import Sign, python_code
from hpcsubmit.shell.names import words_of
from hpcsubmit.shell.options import commands
from hpcsubmit.shell.programs import is_cpu_program

# Frameworks, and the models for structures, sequences, cells and images that are built on them.
_MODELS = (
    r"(py)?torch|tensorflow|keras|jax|transformers|huggingface"
    r"|(alpha|colab|open|esm|omega|rosetta)fold\d?|rfdiffusion|(protein|ligand)_?mpnn|diffdock|boltz|esm[123c]?"
    r"|dnabert\d?|borzoi|(?!trans)[a-z]+former|transcriptformer|hyenadna|evo2|prot_?t5|prostt5|scgpt|chrombpnet|bpnet"
    r"|scvi|scanvi|totalvi|cell2location|cellpose|stardist|deepcell|nnunet(v2)?|totalsegmentator|monai"
    r"|mesmer|instanseg|hover_?net|cellvit|ultralytics|fastsurfer|deeplabcut|cryodrgn|cryolo|scarches|scbasset|basenji"
    r"|alphagenome|vllm|ollama"
)
# Of the programs and tasks that are named for a model, these run it. Others prepare its data.
RUNS_A_MODEL = frozenset(
    {"embed", "embedding", "embeddings", "finetune", "fold", "infer", "inference", "predict", "train", "training"}
)
_NAMED = lazy_re(rf"(?<![a-z0-9])({_MODELS})(?![a-z0-9])")
_IMPORTED = lazy_re(rf"^\s*(?:import|from) +({_MODELS})\b", re.M)
_COMPUTES = lazy_re(r"\.(train|fit|backward|predict|generate|eval|from_pretrained|no_grad|inference_mode)\(")
_OF_TRAINING = lazy_re(r"--?([a-z]+[-_])*epochs")
_MENTIONS = lazy_re("epochs|import |embed|finetune|fold|infer|predict|train")
_OF_A_NETWORK = lazy_re(r"(\w+ )*(epochs|learning rate)")
_MAY_COUNT = lazy_re("epochs|learning|batch|model|checkpoint|ckpt|weights", re.I)
_OF_WEIGHTS = lazy_re(r"\b(model|checkpoint|ckpt|weights)\b")


def model_named_in(name: str) -> str:
    """Finds a framework or a model among the words of a name, such as an image's."""
    match = _NAMED.search(name.lower())
    return match[1] if match else ""


def names_weights(name: str) -> bool:
    """Says whether an input's name is that of a trained model."""
    return bool(_OF_WEIGHTS.search(" ".join(words_of(name))))


@lru_cache(maxsize=1024)
def inputs_of_a_network(names: tuple[str, ...]) -> list[str]:
    """Picks those that say how a network is trained, or else a batch size together with a model."""
    worded = {name: " ".join(words_of(name)) for name in names if _MAY_COUNT.search(name)}
    if of_training := [name for name, words in worded.items() if _OF_A_NETWORK.fullmatch(words)]:
        return of_training
    sizes = [name for name, words in worded.items() if words.endswith("batch size")]
    models = list(filter(names_weights, worded))
    return [sizes[0], models[0]] if sizes and models else []


@lru_cache(maxsize=1024)
def learning_signs(script: str) -> list[Sign]:
    may_have_one = _MENTIONS.search(script) and ("epochs" in script or model_named_in(script))
    return list(_signs_in(script)) if may_have_one else []


def _signs_in(script: str) -> Iterator[Sign]:
    for command in commands(script):
        invocation = command.invocation
        code = python_code(invocation)
        if (imported := _IMPORTED.search(code)) and _COMPUTES.search(code):
            yield Sign(f"this code runs a model with `{imported[1]}`", invocation.words[0])
        model = "" if invocation.assigns else model_named_in(command.words[0].text)
        if model and RUNS_A_MODEL.intersection(words_of(command.program)):
            yield Sign(f"`{command.program}` runs the model {model}", command.words[0])
        for given in command.given:
            if _OF_TRAINING.fullmatch(given.name) and not is_cpu_program(command.program):
                yield Sign(f"`{command.program}` trains a model", given.word)
