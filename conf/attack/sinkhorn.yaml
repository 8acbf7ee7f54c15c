name: sinkhorn
eps: null # radii in pixels per unit of mass; null tries 0.05, 0.1, 0.2, 0.3, 0.5 and 1
steps: 30 # model gradients for each radius
window: null # mass moves within a square of this odd size; null lets it grow with eps, from 5
