"""Train a classifier, certify its test split, and write a run folder with a report.

    hkr train model=hkr_cnn data=mnist
    hkr train data=table data.path=patients.csv data.label=diagnosis
    hkr train -m model.lam=0,1,10,50 seed=0,1,2

-m sweeps over the values after a key, --cfg job prints the composed config, and --config-dir DIR
adds your own config files. Any key of Lightning's Trainer works as trainer.KEY.
"""

from hkr import reports, runs, training
from hkr.training.config import TrainConfig as Config


def run(config: Config) -> None:
    if folder := training.train(config.model_dump()):
        print(f"{reports.results_table(runs.read_results(folder).metrics)}\n\nRun folder: {folder}")
