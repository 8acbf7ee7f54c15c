# Settings are in params.yaml. Trained networks stay in outputs/paper/runs, outside DVC's outputs, so a
# stage that reruns trains only those whose config or code changed.
stages:
  optional_data:
    desc: Look for CelebA and ten-class MNIST
    cmd: python -m paper.optional_data
    always_changed: true
    outs:
      - outputs/paper/celeba.json: {cache: false}
      - outputs/paper/digits.json: {cache: false}

  table1:
    desc: Accuracy and robustness
    cmd: python -m paper.table1
    deps:
      - paper/table1.py
      - outputs/paper/celeba.json
      - paper/shared
      - src/hkr
      - conf
    params: [profile, max_seeds, table1]
    outs:
      - outputs/tables/table1.csv: {cache: false}
      - outputs/tables/table1.md: {cache: false}
      - outputs/paper/table1.json: {cache: false}

  table3:
    desc: Estimates of the Wasserstein distance
    cmd: python -m paper.table3
    deps:
      - paper/table3.py
      - paper/shared
      - src/hkr
      - conf
    params: [profile, max_seeds, table3]
    outs:
      - outputs/tables/table3.csv: {cache: false}
      - outputs/tables/table3.md: {cache: false}
      - outputs/paper/table3.json: {cache: false}

  table2:
    desc: Lipschitz constants of layers
    cmd: python -m paper.table2
    deps:
      - paper/table2.py
      - paper/layer_constants.py
      - outputs/paper/table3.json
      - paper/shared
      - src/hkr
    outs:
      - outputs/tables/table2.csv: {cache: false}
      - outputs/tables/table2.md: {cache: false}

  moons:
    desc: Two moons, without and with the hinge
    cmd: python -m paper.moons
    deps:
      - paper/moons.py
      - paper/shared
      - src/hkr
      - conf
    params: [profile, max_seeds, moons]
    outs:
      - outputs/figures/fig1.png: {cache: false}
      - outputs/figures/fig2.png: {cache: false}

  fig3:
    desc: Robustness against output
    cmd: python -m paper.fig3
    deps:
      - paper/fig3.py
      - outputs/paper/table1.json
      - paper/shared
      - src/hkr
      - conf
    params: [profile, max_seeds, fig3]
    outs:
      - outputs/figures/fig3.png: {cache: false}

  examples:
    desc: Adversarial examples and counterfactuals
    cmd: python -m paper.examples
    deps:
      - paper/examples.py
      - outputs/paper/table1.json
      - paper/shared
      - src/hkr
    outs:
      - outputs/figures/fig4.png: {cache: false}
      - outputs/figures/fig5.png: {cache: false}

  fig8:
    desc: The effect of lambda
    cmd: python -m paper.fig8
    deps:
      - paper/fig8.py
      - paper/shared
      - src/hkr
      - conf
    params: [profile, max_seeds, fig8]
    outs:
      - outputs/figures/fig8.png: {cache: false}

  fig9:
    desc: The effect of the activation and of the Bjorck steps
    cmd: python -m paper.fig9
    deps:
      - paper/fig9.py
      - paper/shared
      - src/hkr
      - conf
    params: [profile, max_seeds, fig9]
    outs:
      - outputs/figures/fig9.png: {cache: false}

  wasserstein:
    desc: Five models under Wasserstein attacks
    cmd: python -m paper.wasserstein
    deps:
      - paper/wasserstein.py
      - paper/attack_jobs.py
      - outputs/paper/digits.json
      - paper/shared
      - src/hkr
      - conf
    params: [profile, max_seeds, wasserstein]
    outs:
      - outputs/tables/wasserstein.csv: {cache: false}
      - outputs/tables/wasserstein.md: {cache: false}
