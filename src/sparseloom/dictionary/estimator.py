"""Dictionary learning as a scikit-learn estimator."""

from typing import Any, NamedTuple

import numpy as np
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils import check_array, check_random_state
from sklearn.utils.validation import check_is_fitted, validate_data

from sparseloom.coding.encode import sparse_encode
from sparseloom.core.devices import Array, array_module, choose_device, on_gpu, to_device, to_host
from sparseloom.core.errors import InputError
from sparseloom.core.numbers import atom_lengths, whole_number
from sparseloom.core.threads import serial_blas
from sparseloom.dictionary import defaults
from sparseloom.dictionary.mod import Schedule, State, error_db, most_used_first, passes
from sparseloom.dictionary.split_merge import learn_locally, merge, shards_at_once
from sparseloom.dictionary.start import principal_start

START_SAMPLE = 5000
SIGNALS_PER_LOCAL_ATOM = 8


class _Counts(NamedTuple):
    """The estimator's numbers, plain and checked. scikit-learn needs its attributes to stay as they were given."""

    n_atoms: int
    sparsity: int
    n_shards: int
    local_atoms: int | None
    local_sparsity: int | None
    local_passes: int
    merge_sparsity: int | None
    merge_passes: int
    passes: int | None


class DictionaryLearner(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):
    """Find unit-norm atoms D, and codes X of at most `sparsity` entries a row, that minimise ‖Y - X D‖.

    The signals are split at random into shards, each shard learns a small dictionary, these are merged,
    and refining passes over all signals follow. Settings left as None follow from the problem.

    n_shards: 1 is the standard method. Fewer are used if there are too few signals to fill them.
    local_atoms, local_sparsity, local_passes: of each shard's dictionary.
    merge_sparsity, merge_passes: of the merge; local_sparsity × merge_sparsity = sparsity.
    passes: over all signals, after the merge (0 is the paper's method) or as the standard method.
    init: starting atoms, (n_atoms, length). Shards start from the first `local_atoms` of them.
    device: "auto", "cpu" or "cuda".

    After `fit`: `components_` (n_atoms, length), most used first; `errors_`, the training error in dB
    before each update of the whole dictionary; `n_shards_` and `device_`.
    """

    def __init__(
        self,
        n_atoms: int = 256,
        sparsity: int = 10,
        n_shards: int = 20,
        *,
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
        self.local_atoms, self.local_sparsity, self.local_passes = local_atoms, local_sparsity, local_passes
        self.merge_sparsity, self.merge_passes, self.passes = merge_sparsity, merge_passes, passes
        self.init, self.device, self.random_state = init, device, random_state

    def _counts(self) -> _Counts:
        def checked(name: str, **limits: Any) -> int:
            return whole_number(name, getattr(self, name), **limits)

        def optional(name: str, **limits: Any) -> int | None:
            return None if getattr(self, name) is None else checked(name, **limits)

        n_atoms, n_shards = checked("n_atoms"), checked("n_shards")
        within = {"most": n_atoms, "of": "atoms"}
        return _Counts(
            n_atoms,
            checked("sparsity", **within),
            n_shards,
            optional("local_atoms", **within),
            optional("local_sparsity", **within),
            checked("local_passes"),
            optional("merge_sparsity", **within),
            checked("merge_passes"),
            optional("passes", least=int(n_shards == 1)),
        )

    def _signals(self, X: Any, reset: bool) -> Array:
        """Checked, and where they were given."""
        if not on_gpu(X):
            return validate_data(self, X, reset=reset, dtype=[np.float64, np.float32])
        dtype = validate_data(self, X[:1].get(), reset=reset, dtype=[np.float64, np.float32]).dtype
        if not array_module(X).isfinite(X).all():
            raise InputError("X contains NaN or infinity")
        return X.astype(dtype, copy=False)

    def _start(self, counts: _Counts, sample: Array, random: np.random.RandomState) -> Array:
        if self.init is None:
            return to_device(principal_start(to_host(sample), counts.n_atoms, random), self.device_)
        atoms = check_array(to_host(self.init), dtype=np.float64, input_name="init")
        lengths = atom_lengths(atoms)[:, None]
        if atoms.shape != (counts.n_atoms, sample.shape[1]) or not lengths.all():
            raise InputError(f"init must be {counts.n_atoms} non-zero rows of length {sample.shape[1]}")
        return to_device((atoms / lengths).astype(sample.dtype), self.device_)

    def _split_and_merge(self, counts: _Counts, signals: Array, order: Array, start: Array) -> State | None:
        """None if the signals fill only one shard."""
        s1, s2 = defaults.split_sparsity(counts.sparsity, counts.local_sparsity, counts.merge_sparsity)
        count = counts.local_atoms or defaults.local_atom_count(counts.n_atoms, signals.shape[1], counts.n_shards, s1)
        self.n_shards_ = max(min(counts.n_shards, len(signals) // (SIGNALS_PER_LOCAL_ATOM * count)), 1)
        if self.n_shards_ == 1:
            return None
        members = order[: len(order) - len(order) % self.n_shards_].reshape(self.n_shards_, -1)
        step, schedule = shards_at_once(signals[members[0]], count), Schedule(s1, counts.local_passes)
        local = [
            learn_locally(signals[members[first : first + step]], start[:count], schedule)[0]
            for first in range(0, len(members), step)
        ]
        return merge(np.concatenate(local), start, Schedule(s2, counts.merge_passes))

    @staticmethod
    def _refining_batches(counts: _Counts, order: Array) -> list[Any]:
        """Which signals each update sees. Small parts move the atoms soonest, and large ones settle them."""
        count = defaults.refining_passes(len(order)) if counts.passes is None else counts.passes
        most = max(len(order) // (defaults.SIGNALS_PER_UPDATE * counts.n_atoms), 1)
        cuts = np.rint(np.geomspace(1, most, count)[::-1]).astype(int).tolist()
        return [order[part::parts] if parts > 1 else slice(None) for parts in cuts for part in range(parts)]

    def fit(self, X: Any, y: Any = None) -> "DictionaryLearner":
        """Learn from (n_signals, length) signals, as a NumPy or CuPy array."""
        counts = self._counts()
        signals, random = self._signals(X, reset=True), check_random_state(self.random_state)
        self.device_ = choose_device(self.device)
        signals, order = (
            to_device(signals, self.device_),
            to_device(random.permutation(len(signals)), self.device_),
        )
        peak = max(float(signals.max()), -float(signals.min()))
        if peak and not 1e-9 < peak < 1e9:  # sums of squares must stay in single precision's range
            signals = signals / peak
        with serial_blas():
            start = self._start(counts, signals[order[:START_SAMPLE]], random)
            state = self._split_and_merge(counts, signals, order, start)
            if state is None:
                state, batches = State(start[None]), [slice(None)] * (counts.passes or defaults.STANDARD_PASSES)
                schedule = Schedule(counts.sparsity, len(batches))
            else:
                batches = self._refining_batches(counts, order)
                schedule = Schedule(counts.sparsity, len(batches), defaults.RELAXATION)
            sums = []
            for refined in passes(lambda number: [signals[batches[number]][None]], state.atoms, schedule):
                state = refined
                sums.append((state.energy, state.error))
        self.components_ = most_used_first(state)
        # Read together at the end, so that a GPU never waits for the host.
        self.errors_ = error_db(*map(array_module(signals).concatenate, zip(*sums))) if sums else np.empty(0)
        return self

    def transform(self, X: Any) -> Array:
        """Dense codes, (n_signals, n_atoms). For sparse ones, pass `components_` to `sparse_encode`."""
        check_is_fitted(self)
        signals = self._signals(X, reset=False)
        placed = signals if on_gpu(X) else to_device(signals, choose_device(self.device))
        codes = sparse_encode(placed, self.components_, sparsity=self.sparsity)
        return (codes.get() if on_gpu(placed) and not on_gpu(X) else codes).toarray()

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
