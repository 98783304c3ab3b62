"""stable-baselines3's PPO, which calls the parts of its policy one by one to train them."""

import stable_baselines3
import toy

ROLLOUTS, LENGTH, EPOCHS, ROWS = 6, 256, 2, 64
agent = stable_baselines3.PPO(
    "MlpPolicy", "CartPole-v1", n_steps=LENGTH, n_epochs=EPOCHS, batch_size=ROWS, seed=0
)
agent.learn(ROLLOUTS * LENGTH)
samples = ROLLOUTS * EPOCHS * LENGTH
toy.tell(agent.policy, steps=samples // ROWS, samples=samples)
