"""Train the cells of a plan, as the jobs on a cluster would, and hand in their codes.

python examples/train_from_plan.py runs/plan [--frames] [CELL ...]
"""

import argparse

import pixel_vq
import recipe

import lamaudit


def train_cells(folder, train, names=()):
    plan = lamaudit.Plan(folder)
    for cell in map(plan.cell, names or plan.cells):
        data = cell.training_data(getattr(train, "pixels", None))
        objective = "unconstrained" if cell.objective == "untrained" else cell.objective
        schedule = {} if cell.steps is None else {"steps": cell.steps}
        model = train(data, objective, cell.seed, **schedule)
        print(cell.encode(model, step=cell.steps))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("plan")
    parser.add_argument("cells", nargs="*", help="Default: all of them, one after another.")
    parser.add_argument("--frames", action="store_true", help="Train the pixel model.")
    given = parser.parse_intermixed_args()
    train_cells(given.plan, pixel_vq.train if given.frames else recipe.train, given.cells)
