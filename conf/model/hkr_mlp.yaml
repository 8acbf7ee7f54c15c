name: hkr_mlp
loss: hinge_kr
family: mlp
