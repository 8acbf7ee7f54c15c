"""Attack a run, and set its accuracy under attack beside its certified accuracy.

hkr attack run=outputs/my-run attack=pgd_l2 attack.eps=[1,2,4] samples=500
"""

from hkr.attacks.catalogue import Attack
from hkr.attacks.evaluation import evaluate_attack
from hkr.cli.selection import Selection
from hkr.reports.attack import attack_text, draw_attack
from hkr.runs import load
from hkr.schema import UserPath

DEFAULT_SAMPLES = 1000
RESULTS = ("summary.json", "samples.csv", "examples.npy", "accuracy.png", "examples.png")


class Config(Selection):
    run: UserPath
    attack: Attack


def run(config: Config) -> None:
    trained = load(config.run)
    config.attack.check_fits(trained.preprocessing.shape, trained.preprocessing.bounds)
    batches = config.batches(trained, DEFAULT_SAMPLES)
    out = config.folder("attack", RESULTS, [trained])
    with out.draft() as folder:
        evaluation = evaluate_attack(trained, batches, config.attack, folder)
        draw_attack(folder, evaluation, trained.preprocessing.bounds)
    print(attack_text(evaluation.summary), f"Wrote {out.path}", sep="\n")
