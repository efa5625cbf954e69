"""A search is replayed from the store in each planning, so it needs no state of its own."""

from collections.abc import Callable
from typing import Any

from infra.records import Records
from orchestrator.stages.candidate import Candidate
from orchestrator.stages.scores import Scores
from search_spaces.document import Place
from search_spaces.searches import Budget, Domain, Range, Space, WholeRange
from trainables.errors import UserError

Values = dict[Place, Any]


def replay(
    name: str, space: Space, budget: Budget, records: Records, scores: Callable[[Values, str], Scores]
) -> tuple[list[Candidate], Values | None]:
    """The candidates up to the first round that is not finished, and the winner's values if there is none."""
    import optuna  # slow to load

    optuna.logging.set_verbosity(optuna.logging.ERROR)
    sampler = optuna.samplers.TPESampler(n_startup_trials=budget.round, seed=budget.seed, constant_liar=True)
    study = optuna.create_study(sampler=sampler, direction="maximize")
    candidates, proposals, reason = list[Candidate](), list[Values](), ""
    for first in range(0, budget.candidates, budget.round):
        for number in range(first, min(first + budget.round, budget.candidates)):
            trial = study.ask()
            proposals.append({place: _propose(trial, ".".join(place), domain) for place, domain in space.items()})
            label, shown = f"{name} candidate {number + 1}", {".".join(place): v for place, v in proposals[-1].items()}
            candidates.append(Candidate(label, scores(proposals[-1], label), shown, first // budget.round + 1))
        if not all(records.find(each.folder) for each in candidates[first:]):
            return candidates, None
        for number, each in enumerate(candidates[first:], first):
            facts = records[each.folder].facts
            study.tell(number, facts.get("score", -1))  # below any score, so that Optuna keeps away from failures
            reason = facts.get("failure", reason)
    if study.best_value < 0:
        raise UserError(f"Every candidate of {name} failed, the last with: {reason} Search another range.")
    return candidates, proposals[study.best_trial.number]


def _propose(trial: Any, name: str, domain: Domain) -> Any:
    if isinstance(domain, WholeRange):
        return trial.suggest_int(name, int(domain.low), int(domain.high), log=domain.log)
    if isinstance(domain, Range):
        value = trial.suggest_float(name, domain.low, domain.high, log=domain.log)
        return min(max(float(f"{value:.3g}"), domain.low), domain.high)  # short enough to read and to type
    return domain[trial.suggest_categorical(name, range(len(domain)))]
