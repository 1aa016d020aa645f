"""The settings of the training loop. Flags and recipe keys come from these fields."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal, Self, TypeVar

from annotated_types import Interval

from spanbert_fast.io.errors import InputError
from spanbert_fast.io.recipe import read_recipe
from spanbert_fast.io.settings import Count, Natural, NonNegative, Positive, Settings, Share, check_names
from spanbert_fast.runtime.options import Device, Kernels, Precision


@dataclass(kw_only=True, frozen=True)
class TrainingConfig(Settings):
    _RECIPES: ClassVar[Path | None] = None
    _LEANER: ClassVar[str] = "a shorter --seq-len or a smaller --model"

    out: str | Path | None = None
    """The run's folder; by default, one under runs/. A run that is already there is resumed."""
    batch_size: Count = 32
    """Sequences in one step, over all ranks together."""
    micro_batch_size: Count | None = None
    """Sequences that one rank holds at a time; by default, as many as should fit. Halved if memory runs out."""
    lr: NonNegative | None = None
    """The peak learning rate; by default, one that suits the model."""
    warmup_steps: Natural | None = None
    """Steps over which the learning rate rises, before it falls linearly to zero; by default, a tenth of the run."""
    weight_decay: NonNegative = 0.01
    """AdamW's decay. Biases and norms have none."""
    clip_norm: NonNegative = 1.0
    """The gradient's norm is cut to this; 0 turns clipping off."""
    dropout: Share = 0.1
    """Dropout, in attention too."""
    seed: Natural = 0
    """Decides the first weights, the order of samples, the masks and dropout."""
    device: Device = "auto"
    """auto is the GPU on a machine that has one, and otherwise the CPU."""
    precision: Precision = "auto"
    """auto is bf16 on GPUs and CPUs that have it, fp16 on older GPUs, and fp32 on other CPUs."""
    kernels: Kernels = "auto"
    """auto takes the fastest right path for each op; triton insists on the Triton kernels."""
    optimizer: Literal["auto", "torch", "apex"] = "auto"
    """Whose fused AdamW to use: auto is ours wherever our kernels run. NVIDIA's apex has to be built from source."""
    checkpoint_activations: bool = False
    """Run each layer again in the backward pass: far less memory, for about a third more time."""
    shard_optimizer: bool = False
    """Split AdamW's state over the ranks."""
    compress_gradients: bool | None = None
    """Send gradients between ranks as fp16; by default, if the ranks are on several machines."""
    cuda_graphs: bool = False
    """Replay the passes as CUDA graphs, which helps small models. Not yet run on a GPU."""
    save_every: Count = 500
    """Steps between checkpoints."""
    save_every_minutes: Positive | None = None
    """Also save when this long has passed since the last checkpoint."""
    keep_checkpoints: Count = 2
    """How many of the newest to keep."""
    milestone_every: Count | None = None
    """Steps between checkpoints that are never removed."""
    stop_after_minutes: Positive | None = None
    """Save and stop this long after starting. The same command goes on."""
    rank_timeout: Annotated[float, Interval(ge=1, lt=10**7)] = 600.0
    """Seconds that a rank waits for the others before it ends the job. It must exceed a step, and a save."""
    log_every: Count = 10
    """Steps between lines of metrics.jsonl."""
    tensorboard: bool = False
    """Also log to tensorboard/ in the run's folder."""

    def __new__(cls, **settings: Any) -> Self:
        config = super().__new__(cls)
        vars(config)["_given"] = tuple(settings)
        return config

    def given(self) -> dict[str, Any]:
        """The settings that were named, by a flag, a keyword or a recipe. The others are left to the run."""
        return {name: value for name in vars(self)["_given"] if (value := getattr(self, name)) is not None}

    def _check(self) -> None:
        if self.cuda_graphs and self.checkpoint_activations:
            raise InputError("--cuda-graphs cannot record --checkpoint-activations. Leave one of them out.")
        if self.shard_optimizer and self.optimizer == "apex":
            raise InputError("--shard-optimizer does not work with apex's AdamW. Leave --optimizer apex out.")

    @classmethod
    def migrated(cls, recipe: dict[str, Any]) -> dict[str, Any]:
        """With the keys that an earlier release left out, since it had no such choice."""
        return recipe

    @classmethod
    def from_recipe(cls, recipe: str | Path, **changes: Any) -> Self:
        """Read a built-in recipe or a TOML file; `changes` override its settings."""
        settings = cls.migrated(read_recipe(recipe, cls, cls._RECIPES))
        try:
            cls(**settings)
        except InputError as error:
            raise InputError(f"{recipe}: {error}") from None
        return cls(**overridden(settings, changes))


def overridden(recipe: Mapping[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
    """A recipe's revision is a commit of its own model, and so does not go with another."""
    has_other_model = "model" in changes and str(changes["model"]) != str(recipe.get("model"))
    return {name: value for name, value in recipe.items() if name != "revision" or not has_other_model} | dict(changes)


# How one job uses one machine. A resumed run may be on another, so it does not take these from its stored recipe.
_OF_THE_JOB = ("device", "kernels", "optimizer", "cuda_graphs", "micro_batch_size", "stop_after_minutes")
# These too leave the result as it is, but for rounding.
MAY_CHANGE = (
    *_OF_THE_JOB, "precision", "checkpoint_activations", "shard_optimizer", "compress_gradients", "save_every",
    "save_every_minutes", "keep_checkpoints", "milestone_every", "rank_timeout", "log_every", "tensorboard",
)  # fmt: skip


def resumed(given: Mapping[str, Any], stored: Mapping[str, Any]) -> dict[str, Any]:
    """A resumed run takes what its command leaves unsaid from its `stored` recipe, and never from today's defaults."""
    replaced = (*_OF_THE_JOB, "val_data") if "val_share" in given else _OF_THE_JOB
    return {name: value for name, value in stored.items() if name not in replaced} | dict(given)


_Config = TypeVar("_Config", bound=TrainingConfig)


def with_recipe(kind: type[_Config], settings: Mapping[str, Any], function: str) -> _Config:
    """A config from the keywords of a public `function`. As among flags, a `recipe` supplies the defaults."""
    changes = {name: value for name, value in settings.items() if name != "recipe"}
    check_names(changes, kind, function)
    return kind.from_recipe(settings["recipe"], **changes) if settings.get("recipe") else kind(**changes)
