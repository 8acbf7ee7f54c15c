"""Attack a run, and set its accuracy under attack beside its certified accuracy.

hkr attack run=outputs/my-run attack=pgd_l2 attack.eps=[1,2,4] samples=500
"""

from hkr.analysis.attack import attack_run
from hkr.attacks.catalogue import Attack
from hkr.cli.selection import Selection
from hkr.data.reading import COUNTEREXAMPLES_FILE
from hkr.reports.attack import attack_text, draw_attack
from hkr.reports.names import LEGEND_FILE, legend_file
from hkr.runs import load
from hkr.schema import UserPath
from hkr.space import InputSpace

DEFAULT_SAMPLES = 1000
RESULTS = (
    "summary.json",
    "samples.csv",
    "examples.npy",
    "accuracy.png",
    "examples.png",
    COUNTEREXAMPLES_FILE,
    LEGEND_FILE,
)


class Config(Selection):
    run: UserPath
    attack: Attack


def run(config: Config) -> None:
    trained = load(config.run).deciding(config)
    config.attack.check_fits(trained.preprocessing.shape, InputSpace.after(trained.preprocessing))
    trained.tolerance(config.tolerance)  # a refusal comes before the reading
    out = config.folder("attack", RESULTS, [trained])
    batches = config.batches(trained, DEFAULT_SAMPLES)
    with out.draft() as folder, legend_file(folder):
        findings = attack_run(trained, batches, config.attack, folder, config.tolerance)
        draw_attack(folder, findings, trained.preprocessing.bounds)
    print(attack_text(findings.summary), *config.decisions([trained]), f"Wrote {out.path}", sep="\n")
