"""Scoring, with one evaluator for each kind of task."""

from orchestrator.evaluators.boxes import BoxEvaluator
from orchestrator.evaluators.classes import ClassEvaluator
from orchestrator.evaluators.evaluator import Evaluator
from orchestrator.evaluators.masks import MaskEvaluator
from trainables.tasks.settings import Classification, Detection, Task


def evaluator_of(task: Task) -> Evaluator:
    if isinstance(task, Detection):
        return BoxEvaluator(task)
    return ClassEvaluator(task) if isinstance(task, Classification) else MaskEvaluator(task)
