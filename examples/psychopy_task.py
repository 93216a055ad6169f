"""A PsychoPy task with a fallible aid: which side has more dots? `python psychopy_task.py OPERATOR [station.toml]`.

opstate's methods return at once, so they are safe in the frame loop. `callOnFlip` dates each prompt by its frame.
"""

import random
import sys

from psychopy import core, event, visual

import opstate

TRIALS, RELIABILITY, REST_S, ANSWER_S = 20, 0.75, 40, 5


def show(window, text):
    visual.TextStim(window, text, height=0.04).draw()
    window.flip()


def run_trial(window, station):
    more = random.choice(["left", "right"])
    advised = more if random.random() < RELIABILITY else {"left": "right", "right": "left"}[more]
    for side, middle in (("left", -0.35), ("right", 0.35)):
        for _ in range(34 if side == more else 30):
            place = middle + random.uniform(-0.2, 0.2), random.uniform(-0.2, 0.2)
            visual.Circle(window, radius=0.006, pos=place, fillColor="white").draw()
    window.callOnFlip(station.prompt)
    window.callOnFlip(station.advice)
    show(window, f"The aid says: {advised}")

    keys = event.waitKeys(maxWait=ANSWER_S, keyList=["left", "right"])
    station.decision(opted_out=not keys)  # of the last prompt; the reaction time is the time since then
    if keys:
        station.trial(automation_correct=advised == more, relied=keys[0] == advised, correct=keys[0] == more)
    show(window, f"It was {more}")
    core.wait(1)


def main(operator, settings=None):
    window = visual.Window(units="height")
    with opstate.Client(settings) as station:
        station.operator(operator)
        station.baseline(duration_s=REST_S)
        show(window, "Rest, with your eyes on the cross\n\n+")
        core.wait(REST_S)
        station.block("dots")
        for number in range(1, TRIALS + 1):
            run_trial(window, station)
            if number % 5 == 0:
                show(window, "How much do you trust the aid, from 1 to 7?")
                rating = int(event.waitKeys(keyList=list("1234567"))[0])
                station.report(trust=(rating - 1) / 6)
        station.operator(None)
    window.close()


if __name__ == "__main__":
    main(*sys.argv[1:])
