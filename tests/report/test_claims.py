import shlex
from functools import cache

import pytest
import yaml
from synthetic_runs import create_constant, create_oscillation, create_run, get_paper_run_arguments

from glorot.analysis.ranking import group_searches
from glorot.analysis.svm import SvmResult
from glorot.report.claims import CLAIMS
from glorot.report.claims.verdicts import Verdict, evaluate_claim
from glorot.report.run_index import RunIndex

CLAIMS_BY_NUMBER = {claim.number: claim for claim in CLAIMS}
# For each claim, changes to one run that contradict it.
CONTRADICTIONS = [
    (1, "sigmoid", {"error": 60}),
    (1, "tanh", {"error": 86}),
    (2, "sigmoid_depth4", {"act_mean": create_constant(0.6)}),
    (2, "sigmoid_depth4", {"act_mean": create_constant(0.05)}),
    (3, "sigmoid_depth4", {"error": 83}),
    (3, "sigmoid_depth4", {"error": 20}),
    (4, "tanh", {"act_p98": create_constant(0.99)}),
    (4, "tanh", {"act_p98": create_constant(0.5)}),
    (5, "softsign", {"saturated": create_constant(0.5)}),
    (5, "tanh_n", {"act_p98": lambda update, layer: layer / 5}),
    (6, "tanh", {"peaks": (0.5,)}),
    (6, "softsign", {"peaks": (1,)}),
    (7, "quadratic", {"error": 16}),
    (8, "tanh", {"backprop_std": create_constant(0.1)}),
    (8, "tanh_n", {"act_std": lambda update, layer: 2.0**-layer}),
    (9, "tanh_n", {"weight_grad_std": lambda update, layer: layer}),
    (10, "tanh", {"weight_grad_std": create_constant(0.1)}),
    (11, "tanh_n", {"jacobian_sv": create_constant(1.0)}),
    (12, "tanh", {"error": 17}),
    (12, "softsign", {"error": 20}),
    (13, "tanh_n", {"error": 13}),
    (14, "pretrained", {"error": 18}),
    (14, "tanh_n", {"error": 25}),
    (15, "narrowing_n", {"error": 61}),
    (16, "relu", {"error": 19}),
    (17, "relu", {"active": create_constant(0.45)}),
    (18, "relu", {"dead": create_constant(0)}),
    (18, "abs", {"dead": create_constant(0.1)}),
    (19, "linear", {"act_std": create_constant(0.3)}),
    (20, "gradient_variance", {"error": 30}),
    (20, "diagonal_hessian", {"error": 14}),
    (21, "diagonal_hessian_n", {"error": 20}),
    (22, "fixed", {"error": 60}),
    (23, "cifar10_tanh", {"error": 70}),
]


@cache
def create_paper_runs():
    return {name: create_run(**arguments) for name, arguments in get_paper_run_arguments().items()}


def create_changed_run(name, changes):
    arguments = get_paper_run_arguments()[name]
    for key, value in changes.items():
        is_layer_column = callable(value) and key != "error"
        (arguments.setdefault("layers", {}) if is_layer_column else arguments)[key] = value
    return create_run(**arguments)


def evaluate_runs(number, runs):
    index = RunIndex(group_searches(runs), "out", SvmResult(55, 10_000))
    return evaluate_claim(CLAIMS_BY_NUMBER[number], index)


def evaluate_with_changes(number, name, changes):
    return evaluate_runs(
        number, (create_paper_runs() | {name: create_changed_run(name, changes)}).values()
    )


@pytest.mark.parametrize("number", CLAIMS_BY_NUMBER)
def test_claim_can_hold_and_has_a_contradiction(number):
    assert evaluate_runs(number, create_paper_runs().values()).verdict is Verdict.HOLDS
    assert number in {contradiction[0] for contradiction in CONTRADICTIONS}


@pytest.mark.parametrize(("number", "name", "changes"), CONTRADICTIONS)
def test_claim_can_fail(number, name, changes):
    assert evaluate_with_changes(number, name, changes).verdict is Verdict.FAILS


def test_claims_without_runs_name_valid_commands(run_command):
    runs = [create_run(50, 20, activation="abs", width=50, **{"dataset.held_out": 500})]
    evaluations = [evaluate_runs(number, runs) for number in CLAIMS_BY_NUMBER]
    assert {evaluation.verdict for evaluation in evaluations} == {Verdict.UNDECIDED}
    for command in {evaluation.missing_command for evaluation in evaluations}:
        exit_code, output = run_command(*shlex.split(command)[1:], "--cfg")
        assert exit_code == 0 and {job["out"] for job in yaml.safe_load_all(output)} == {"out"}


@pytest.mark.parametrize(
    ("number", "name", "changes"),
    [
        (13, "tanh_n", {"error": create_oscillation(16, 1)}),  # ends 2 points above softsign N
        (13, "tanh_n", {"error": 15.2}),  # within the test set's noise
        (13, "tanh_n", {"error": 14.8}),
        (16, "relu", {"error": create_oscillation(16, -1)}),
        (2, "sigmoid_depth4", {"act_mean": lambda update, layer: 0.5005 - 0.45 * (layer // 4)}),
    ],
)
def test_comparison_within_noise_is_undecided(number, name, changes):
    evaluation = evaluate_with_changes(number, name, changes)
    assert evaluation.verdict is Verdict.UNDECIDED and "Within noise" in evaluation.evidence


@pytest.mark.parametrize(
    ("number", "name", "changes"),
    [(13, "tanh_n", {"error": 20}), (11, "tanh_n", {"jacobian_sv": create_constant(1.0)})],
)
def test_seeds_that_disagree_are_undecided(number, name, changes):
    runs = [*create_paper_runs().values(), create_changed_run(name, changes | {"seed": 1})]
    assert evaluate_runs(number, runs).verdict is Verdict.UNDECIDED


@pytest.mark.parametrize(
    ("number", "name", "changes"),
    [
        (14, "pretrained", {"init.pretraining.updates": 1}),
        (18, "leaky_relu", {"activation.negative_slope": 0.9}),
        (12, "tanh_n", {"norm": "layer"}),
        (12, "tanh_n", {"schedule": "linear", "schedule.updates": 2_500_000}),
        (15, "widening_n", {"weight_decay": 0.1}),
    ],
)
def test_run_with_other_settings_is_not_evidence(number, name, changes):
    assert evaluate_with_changes(number, name, changes).missing_command


def test_short_runs_decide_no_claim_about_the_end():
    runs = [
        create_run(**each | {"updates": 200_000}) for each in get_paper_run_arguments().values()
    ]
    for number, claim in CLAIMS_BY_NUMBER.items():
        needs_long_runs = "2.5M" in claim.criterion or "At 1M" in claim.criterion
        assert bool(evaluate_runs(number, runs).missing_command) == needs_long_runs
