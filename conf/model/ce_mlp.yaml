name: ce_mlp
loss: cross_entropy
family: mlp
constraint: none
activation: relu
init: random
optimizer: adam
lr: 0.003
