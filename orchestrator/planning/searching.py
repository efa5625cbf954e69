"""A search is replayed from the store in each planning, so it needs no state of its own."""

from collections.abc import Callable
from typing import Any

from infra.records import Records
from orchestrator.stages.candidate import Candidate
from orchestrator.stages.scores import Scores
from search_spaces.document import Place
from search_spaces.searches import Budget, Domain, Range, Space, WholeRange
from trainables.errors import UserError

FAILED = -1
"""Below any score, so that Optuna keeps away."""

Values = dict[Place, Any]


def replay(
    name: str, space: Space, budget: Budget, records: Records, scores: Callable[[Values, str], Scores]
) -> list[Candidate]:
    """The candidates, up to the first round that is not finished."""
    import optuna  # slow to load

    optuna.logging.set_verbosity(optuna.logging.ERROR)
    sampler = optuna.samplers.TPESampler(n_startup_trials=budget.round, seed=budget.seed, constant_liar=True)
    study = optuna.create_study(sampler=sampler, direction="maximize")
    candidates: dict[int, Candidate] = {}
    for first in range(0, budget.candidates, budget.round):
        for number in (numbers := range(first, min(first + budget.round, budget.candidates))):
            trial, label = study.ask(), f"{name} candidate {number + 1}"
            values = {place: _propose(trial, ".".join(place), domain) for place, domain in space.items()}
            try:
                candidates[number] = Candidate(label, scores(values, label), values, first // budget.round + 1)
            except UserError:  # these values cannot go together
                study.tell(number, FAILED)
        asked = [number for number in numbers if number in candidates]
        if not all(records.find(candidates[number].folder) for number in asked):
            break
        for number in asked:
            study.tell(number, records[candidates[number].folder].facts.get("score", FAILED))
    return list(candidates.values())


def _propose(trial: Any, name: str, domain: Domain) -> Any:
    if isinstance(domain, WholeRange):
        return trial.suggest_int(name, int(domain.low), int(domain.high), log=domain.log)
    if isinstance(domain, Range):
        value = trial.suggest_float(name, domain.low, domain.high, log=domain.log)
        return min(max(float(f"{value:.3g}"), domain.low), domain.high)  # short enough to read and to type
    return domain[trial.suggest_categorical(name, range(len(domain)))]
