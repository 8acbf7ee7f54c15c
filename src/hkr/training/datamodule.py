from hkr.fit.batches import Batches

TrainingBatches = Batches
