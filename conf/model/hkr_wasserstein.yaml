name: hkr_wasserstein
loss: hinge_kr
family: mlp
embedding: 64
layers: D128-D128-D128
lam: 200
