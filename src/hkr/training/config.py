from hkr.config.training import TrainConfig as TrainConfig
