name: hkr_cnn
loss: hinge_kr
family: cnn
