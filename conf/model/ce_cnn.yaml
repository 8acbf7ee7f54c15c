name: ce_cnn
loss: cross_entropy
family: cnn
constraint: none
activation: relu
init: random
optimizer: adam
lr: 0.003
