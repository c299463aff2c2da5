"""Dictionary learning as a scikit-learn estimator."""

import warnings
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils import check_array, check_random_state
from sklearn.utils.validation import check_is_fitted, validate_data

from sparseloom.coding.encode import sparse_encode
from sparseloom.core.devices import Array, array_module, choose_device, on_gpu, to_device, to_host
from sparseloom.core.errors import InputError, transposing
from sparseloom.core.numbers import atom_lengths, flag, non_negative, whole_number
from sparseloom.core.threads import serial_blas
from sparseloom.dictionary import defaults, online
from sparseloom.dictionary.descent import Descent
from sparseloom.dictionary.loop import UPDATES, State, error_db, most_used_first
from sparseloom.dictionary.orientation import check_like_fitted, check_signals_are_rows
from sparseloom.dictionary.signals import Signals
from sparseloom.dictionary.split_merge import split_and_merge
from sparseloom.dictionary.start import principal_start

SIGNALS_PER_LOCAL_ATOM = 8


def _errors(sums: list[tuple[Array, Array]]) -> np.ndarray:
    """From each update's energy and error. They are read together, so that a GPU never waits for the host."""
    return error_db(*map(array_module(sums[0][0]).concatenate, zip(*sums))) if sums else np.empty(0)


class DictionaryLearner(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):
    """Find unit-norm atoms D, and codes X of at most `sparsity` entries a row, that minimise ‖Y - X D‖.

    With a `penalty`, minimise ½‖Y - X D‖² + penalty · ‖X‖₁ instead; `sparsity` and `local_sparsity` then play no part.

    The signals are split at random into shards, each shard learns a small dictionary, these are merged,
    and refining passes over all signals follow. Settings left as None follow from the problem.

    n_shards: 1 is the standard method. Fewer are used if there are too few signals to fill them.
    nonnegative: allow no code below zero. Atoms may still have negative entries.
    update: "mod" fits all atoms at once, and "ksvd" one after another, each with its coefficients.
    local_atoms, local_sparsity, local_passes: of each shard's dictionary.
    merge_sparsity, merge_passes: of the merge; local_sparsity × merge_sparsity = sparsity.
    passes: over all signals, after the merge (0 is the paper's method) or as the standard method.
    init: starting atoms, (n_atoms, length). Shards start from the first `local_atoms` of them.
    device: "auto", "cpu" or "cuda".

    After `fit`: `components_` (n_atoms, length), most used first; `errors_`, the training error in dB
    before each update of the whole dictionary; `n_shards_` and `device_`.

    >>> learner = DictionaryLearner(64, penalty=0.1).fit(patches)
    >>> approximation = learner.inverse_transform(learner.transform(patches))
    """

    # For an estimator that was stored without them.
    penalty: float | None = None
    nonnegative, update = False, "mod"
    _history = online.History(np.zeros(1), 0, 1.0)

    def __init__(
        self,
        n_atoms: int = 256,
        sparsity: int = 10,
        n_shards: int = 20,
        *,
        penalty: float | None = None,
        nonnegative: bool = False,
        update: str = "mod",
        local_atoms: int | None = None,
        local_sparsity: int | None = None,
        local_passes: int = defaults.LOCAL_PASSES,
        merge_sparsity: int | None = None,
        merge_passes: int = defaults.MERGE_PASSES,
        passes: int | None = None,
        init: Any = None,
        device: str = "auto",
        random_state: Any = None,
    ) -> None:
        self.n_atoms, self.sparsity, self.n_shards = n_atoms, sparsity, n_shards
        self.penalty, self.nonnegative, self.update = penalty, nonnegative, update
        self.local_atoms, self.local_sparsity, self.local_passes = local_atoms, local_sparsity, local_passes
        self.merge_sparsity, self.merge_passes, self.passes = merge_sparsity, merge_passes, passes
        self.init, self.device, self.random_state = init, device, random_state

    def _settings(self) -> dict[str, Any]:
        """Those of a `Recipe`, plain and checked. scikit-learn needs the attributes to stay as given."""

        def checked(name: str, **limits: Any) -> int:
            return whole_number(name, getattr(self, name), **limits)

        def optional(name: str, **limits: Any) -> int | None:
            return None if getattr(self, name) is None else checked(name, **limits)

        n_atoms, n_shards = checked("n_atoms"), checked("n_shards")
        within = {"most": n_atoms, "of": "atoms"}
        if not (isinstance(self.update, str) and self.update in UPDATES):
            raise InputError(f"update must be one of {', '.join(UPDATES)}, not {self.update!r}")
        pursuit = self.penalty is None
        return {
            "n_atoms": n_atoms,
            "sparsity": checked("sparsity", **within) if pursuit else None,
            "penalty": None if pursuit else non_negative("penalty", self.penalty),
            "nonnegative": flag("nonnegative", self.nonnegative),
            "update": self.update,
            "n_shards": n_shards,
            "local_atoms": optional("local_atoms", **within),
            "local_sparsity": optional("local_sparsity", **within) if pursuit else None,
            "local_passes": checked("local_passes"),
            "merge_sparsity": optional("merge_sparsity", **within),
            "merge_passes": checked("merge_passes"),
            "refine_passes": optional("passes", least=int(n_shards == 1)),
        }

    def _signals(self, X: Any, reset: bool) -> Array:
        """Checked, and where they were given."""
        if not reset:
            check_like_fitted(getattr(X, "shape", ()), self.n_features_in_)
        if not on_gpu(X):
            return validate_data(self, X, reset=reset, dtype=[np.float64, np.float32])
        dtype = validate_data(self, X[:1].get(), reset=reset, dtype=[np.float64, np.float32]).dtype
        if not array_module(X).isfinite(X).all():
            raise InputError("X contains NaN or infinity")
        return X.astype(dtype, copy=False)

    def _start(self, signals: Signals, n_atoms: int) -> Array:
        if self.init is None:
            return to_device(principal_start(signals, n_atoms), self.device_)
        atoms = check_array(to_host(self.init), dtype=np.float64, input_name="init")
        lengths = atom_lengths(atoms)[:, None]
        if atoms.shape != (shape := (n_atoms, self.n_features_in_)) or not lengths.all():
            advice = f". {transposing('init.T')}" if shape != atoms.shape == shape[::-1] else ""
            raise InputError(f"init must be {n_atoms} non-zero rows of length {self.n_features_in_}{advice}")
        return to_device((atoms / lengths).astype(signals.table.dtype), self.device_)

    def _shuffled(self, table: Array, settings: dict[str, Any]) -> tuple[Signals, dict[str, Any], float]:
        """Signals and settings on the device, and what both were divided by."""
        self.device_, scale = choose_device(self.device), 1.0
        table = to_device(table, self.device_)
        order = to_device(check_random_state(self.random_state).permutation(len(table)), self.device_)
        peak = max(float(table.max()), -float(table.min()))
        if peak and not 1e-9 < peak < 1e9:  # sums of squares must stay in single precision's range
            table, scale = table / peak, peak
        if settings["penalty"]:
            settings = settings | {"penalty": settings["penalty"] / scale}
        return Signals(table, order, pieces_at_once=len(table) if on_gpu(table) else 1), settings, scale

    def _begin(self, signals: Signals, settings: dict[str, Any]) -> tuple[State, Descent]:
        """The atoms that the passes over all signals start from, and those passes."""
        recipe = defaults.Recipe.completed(settings, len(signals), self.n_features_in_)
        start = self._start(signals, recipe.n_atoms)
        self.n_shards_ = max(min(recipe.n_shards, len(signals) // (SIGNALS_PER_LOCAL_ATOM * recipe.local_atoms)), 1)
        if self.n_shards_ > 1:
            return split_and_merge(signals, start, recipe._replace(n_shards=self.n_shards_))
        passes = settings["refine_passes"] or defaults.STANDARD_PASSES
        return State(start[None]), Descent.standard(signals, defaults.objective_of(settings), recipe.update, passes)

    def fit(self, X: Any, y: Any = None) -> "DictionaryLearner":
        """Learn from (n_signals, length) signals, as a NumPy or CuPy array."""
        settings, table, sums = self._settings(), self._signals(X, reset=True), []
        check_signals_are_rows(table.shape, settings["n_atoms"], all_there_are=True)
        signals, settings, scale = self._shuffled(table, settings)
        with serial_blas():
            state, descent = self._begin(signals, settings)
            for updated in descent.updates(state.atoms):
                state = updated
                sums.append((state.energy, state.error))
        self.components_, self.errors_ = most_used_first(state, descent.objective), _errors(sums)
        load = np.sort(to_host(state.load))[:, ::-1] / len(signals)
        self._history = online.History(load, len(signals) * max(len(descent.cuts), 1), scale)
        return self

    def partial_fit(self, X: Any, y: Any = None) -> "DictionaryLearner":
        """Go on learning from one more batch of any size, after `fit` too. Atoms keep their places.

        The settings of shards and passes play no part. `errors_` is then that of this batch's updates.
        """
        first = not hasattr(self, "components_")
        settings, table = self._settings(), self._signals(X, reset=first)
        if first:
            check_signals_are_rows(table.shape, settings["n_atoms"], all_there_are=False)
        elif settings["n_atoms"] != len(self.components_):
            raise InputError(f"n_atoms is {self.n_atoms}, but {len(self.components_)} were learned so far: call fit")
        signals, settings, scale = self._shuffled(table, settings)
        objective, history = defaults.objective_of(settings), self._history.at_scale(scale)
        with serial_blas():
            atoms = self._start(signals, settings["n_atoms"]) if first else to_device(self.components_, self.device_)
            start = atoms[None].astype(table.dtype)
            states, self._history = online.absorb(signals, start, history, objective, settings["update"])
        self.components_ = to_host(states[-1].atoms[0]).astype(atoms.dtype)
        self.errors_ = _errors([(state.energy, state.error) for state in states])
        self.n_shards_ = 1 if first else self.n_shards_
        if objective.penalty and not self._history.load.any():
            warnings.warn("the penalty has left every code zero so far, so nothing was learned", stacklevel=2)
        return self

    def _encode(self, X: Any) -> tuple[Array, Any]:
        """The checked signals and their sparse codes, both where `X` is."""
        check_is_fitted(self)
        signals = self._signals(X, reset=False)
        placed = signals if on_gpu(X) else to_device(signals, choose_device(self.device))
        limit: dict[str, Any] = {"sparsity": self.sparsity} if self.penalty is None else {"penalty": self.penalty}
        codes = sparse_encode(placed, self.components_, nonnegative=self.nonnegative, **limit)
        return signals, codes.get() if on_gpu(placed) and not on_gpu(X) else codes

    def transform(self, X: Any) -> Array:
        """Dense codes, (n_signals, n_atoms). For sparse ones, pass `components_` to `sparse_encode`."""
        return self._encode(X)[1].toarray()

    def score(self, X: Any, y: Any = None) -> float:
        """Minus the mean over signals of  ½‖signal − code @ atoms‖² + penalty · ‖code‖₁,  so that higher is better."""
        signals, codes = self._encode(X)
        residuals = (signals - self.inverse_transform(codes)).astype(np.float64)
        magnitude = float(abs(codes.data[: codes.nnz]).sum(dtype=np.float64))
        return -(0.5 * float((residuals * residuals).sum()) + float(self.penalty or 0) * magnitude) / len(signals)

    def inverse_transform(self, X: Any) -> Array:
        """The signals that dense or sparse codes stand for."""
        check_is_fitted(self)
        if on_gpu(X) or on_gpu(getattr(X, "data", None)):  # the latter is a sparse matrix's
            return X @ to_device(self.components_, "cuda")
        return check_array(X, accept_sparse=True) @ self.components_

    @property
    def _n_features_out(self) -> int:
        return len(self.components_)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags
