"""Every setting, with its default, its limits and the text that `config.yaml` shows for it."""

from typing import Annotated, Any, Literal, Self, get_args

from pydantic import BeforeValidator, Field, model_validator

from sparseloom.pipeline.config.dictionary import Dictionary
from sparseloom.pipeline.config.own_parts import TAKEN_MEASURES, Code, Images, code_or, named_apart_from
from sparseloom.pipeline.config.section import (
    Count,
    Names,
    Number,
    Section,
    Share,
    Sigma,
    Text,
    Whole,
    as_list,
    as_range,
    setting,
)

DictionaryMethod = Literal["dct", "standard", "split_merge"]
Method = Literal[DictionaryMethod, "lista"]
Denoiser = Literal[Method, "ksvd"]
Baselines = Annotated[dict[Text, Text], named_apart_from(*get_args(Method))]


class Data(Section):
    """Images. Give a folder, a file, a set's name, or {noisy: a, clean: b}: see docs/configuration.md."""

    train: Images = setting("sample_train", "What to learn from")
    test: dict[Text, Images] = setting({"sample": "sample_test"}, "What to evaluate on, as name: images")
    colour: bool = setting(False, "Learn on RGB; otherwise colour images are turned grey")
    noisy: bool = setting(False, "The images are noisy and there are no clean ones")
    axes: Text | None = setting(None, "For arrays whose axes are ambiguous, such as ZYX")
    normalised_copies: bool = setting(False, "Also learn from each clean image with its local contrast evened out")
    validation_share: Share = setting(0.04, "Of the training files, held out for validation; at least one")


class Lista(Section):
    """The convolutional network. Here and below, sigma is on a scale of 0 to 255."""

    steps: Count = setting(10, "Unrolled ISTA steps", le=200)
    filters: Count = setting(64, "In each step", le=4096)
    filter_size: Count = setting(8, "Side of a filter", ge=2, le=32)
    stride: Count = setting(2, "Between filter positions")
    tied: bool = setting(False, "Share filters between steps, as the paper does")
    thresholds: Literal["affine", "proportional", "constant"] = setting(
        "affine", "How thresholds follow sigma: affine, proportional or constant"
    )
    init: Literal["dictionary", "dct", "random"] = setting("dictionary", "First filters: dictionary, dct or random")
    module: Code | None = setting(None, "Your own torch module, as file.py:Net; it replaces the settings above")
    pretrained: Text | None = setting(None, "Start from grey, colour or a model file; it replaces the settings above")
    sigma_range: Annotated[tuple[Sigma, Sigma], BeforeValidator(as_range)] = setting((20, 30), "Noise to train for")
    train_steps: Count = setting(5000, "Optimiser steps")
    batch_size: Count = setting(4, "Crops in each step", le=1024)
    crop_size: Count = setting(64, "Side of a crop", ge=8, le=1024)
    learning_rate: Number = setting(0.003, "At its peak, after a warm-up and before a cosine decay", gt=0)
    optimiser: Literal["muon", "adam"] = setting("muon", "For the filters: muon or adam")
    loss: Annotated[Text, code_or("mse", "ms_ssim_l1")] = setting("mse", "mse, the paper's ms_ssim_l1, or file.py:loss")
    validate_every: Count = setting(250, "Steps between validations and checkpoints")

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.stride > self.filter_size:
            raise ValueError(f"stride ({self.stride}) exceeds filter_size ({self.filter_size})")
        if self.sigma_range[0] > self.sigma_range[1]:
            raise ValueError("sigma_range must be [low, high]")
        return self


class Inpaint(Section):
    """Inpainting, fine-tuned from the denoiser."""

    methods: Annotated[list[Method], BeforeValidator(as_list)] = setting(
        ["split_merge", "lista"], "What to evaluate; [] leaves inpainting out"
    )
    baselines: Baselines = setting({}, "Also score these, as name: inpaint, a model file or file.py:fill")
    test: Names | None = setting(None, "Names from data.test; null is all")
    missing: Share = setting(0.5, "Share of pixels that random masks remove")
    train_missing: tuple[Share, Share] | None = setting(None, "Train on this range of shares, and on scratches")
    masks: Text | None = setting(None, "Your own masks in place of random ones; bright pixels are known")
    mask_marks: Literal["known", "missing"] | None = setting(
        None, "Bright is known or missing; null is known, if 10% or more is bright"
    )
    train_steps: Count = setting(1000, "Optimiser steps")
    learning_rate: Number = setting(0.003, "At its peak", gt=0)

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.train_missing and self.train_missing[0] > self.train_missing[1]:
            raise ValueError("train_missing must be [low, high]")
        return self


class Evaluate(Section):
    """Denoising tests. Every method sees the same noise."""

    methods: Annotated[list[Denoiser], BeforeValidator(as_list)] = setting(
        ["dct", "standard", "split_merge", "lista"], "What to evaluate; there is also ksvd"
    )
    baselines: Baselines = setting({}, "Also score these, as name: grey, colour, a model file or file.py:denoise")
    metrics: Annotated[dict[Text, Code], named_apart_from(*TAKEN_MEASURES)] = setting(
        {}, "Your own, as name: file.py:metric; they score inpainting too"
    )
    save_images: bool = setting(False, "Keep each test's degraded and restored images, as PNG")
    test: Names | None = setting(None, "Names from data.test; null is all")
    sigmas: Annotated[list[Sigma], BeforeValidator(as_list)] = setting([25], "Noise levels", min_length=1)
    draws: Count = setting(1, "Noise draws for each image", le=1000)
    neighbours: bool = setting(True, "Whether a test stack's planes help each other")
    recovery_trials: Whole = setting(0, "Trials of recovering a known random dictionary (the paper's Table 1)")

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if "ksvd" in self.methods and "ksvd" in self.baselines:
            raise ValueError("the name ksvd is taken by one of the methods: choose another for the baseline")
        return self


class Restore(Section):
    """Apply the run's model to your own files."""

    input: Text | None = setting(None, "A folder or a file; null leaves this out")
    method: Denoiser = setting("lista", "Which model: lista, split_merge, standard, dct or ksvd")
    sigma: Annotated[Number, Field(ge=0)] | None = setting(None, "In the files' own units; null estimates it")
    dtype: Literal["float32", "float64"] | None = setting(None, "float32 or float64; null keeps each file's own type")
    neighbours: bool = setting(True, "Whether a stack's planes help each other")
    files_per_job: Count | None = setting(None, "Job size; does not change the result")


class Tracking(Section):
    """MLflow."""

    uri: Text | None = setting(None, "A tracking server; null is MLFLOW_TRACKING_URI, or else mlflow.db")
    experiment: Text = setting("sparseloom", "The experiment's name")


class Settings(Section):
    preset: Text | None = setting(None, "smoke, paper, gpu or microscopy")
    seed: Whole = setting(0, "Of patches, shards, starting filters and training; test noise is fixed")
    device: Literal["auto", "cpu", "cuda"] = setting("auto", "auto, cpu or cuda")
    sweep: dict[Text, Annotated[list[Any], Field(min_length=1)]] = setting(
        {}, "One run for each combination, such as {seed: [0, 1], lista.steps: [5, 10]}"
    )
    data: Data = Data()
    dictionary: Dictionary = Dictionary()
    lista: Lista = Lista()
    inpaint: Inpaint = Inpaint()
    evaluate: Evaluate = Evaluate()
    restore: Restore = Restore()
    tracking: Tracking = Tracking()

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        for key, names in (("evaluate.test", self.evaluate.test), ("inpaint.test", self.inpaint.test)):
            if unknown := sorted(set(names or ()) - set(self.data.test)):
                raise ValueError(f"{key} names {', '.join(unknown)}, which data.test does not have")
        length = self.dictionary.patch_size**2 * self.dictionary.patch_depth * (3 if self.data.colour else 1)
        if self.dictionary.penalty is None and self.dictionary.sparsity > length:
            raise ValueError(f"dictionary.sparsity exceeds the {length} values of a dictionary.patch_size patch")
        if self.data.noisy and self.dictionary.patch_depth > 1:
            raise ValueError("dictionary.patch_depth over 1 needs clean stacks, but data.noisy is set")
        if self.data.noisy and self.data.normalised_copies:
            raise ValueError("data.normalised_copies needs clean images, but data.noisy is set")
        if self.data.noisy and self.inpaint.baselines:
            raise ValueError("inpaint.baselines needs clean images, but data.noisy is set")
        if self.data.noisy and self.lista.loss != "mse":
            raise ValueError("data.noisy needs lista.loss mse: only that is unbiased on noisy targets")
        return self
