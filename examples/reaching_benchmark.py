"""A benchmark of your own: move a white square onto a green one that only the camera shows.

lamaudit policy examples/reaching_benchmark.py:Reaching --out reaching --preset quick
"""

import numpy as np

SIZE, SPEED, NEAR = 24, 0.06, 0.15


class Table:
    """The simulator."""

    def reset(self, episode, purpose=0):
        angle = np.random.default_rng([purpose, episode]).uniform(0, 2 * np.pi)
        self.hand, self.goal = np.zeros(2), 0.8 * np.array([np.cos(angle), np.sin(angle)])

    def observe(self):
        axis = np.linspace(-1, 1, SIZE)
        image = np.zeros((SIZE, SIZE, 3), np.uint8)
        for place, colour in ((self.goal, (0, 255, 0)), (self.hand, (255, 255, 255))):
            rows, columns = np.abs(axis - place[:, None]) < NEAR
            image[np.ix_(rows, columns)] = colour
        return image[None], self.hand.copy()

    def step(self, action):
        self.hand = self.hand + SPEED * np.clip(action, -1, 1)
        return np.abs(self.goal - self.hand).max() < NEAR

    def expert_action(self):
        return (self.goal - self.hand) / np.linalg.norm(self.goal - self.hand) / 2


class Reaching:
    name = "reaching"
    tasks = ("reach",)

    def fingerprint(self, task):
        return "1"

    def simulator(self, task):
        return Table()

    def demonstrations(self, task, count):
        table = Table()
        for number in range(count):
            table.reset(number, purpose=1)  # Never an initial state of the evaluation.
            steps, solved = [], False
            while not solved:
                steps.append((*table.observe(), table.expert_action()))
                solved = table.step(steps[-1][-1])
            yield tuple(np.stack(part) for part in zip(*steps, strict=True))
