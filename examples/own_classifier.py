"""From a study to a figure and a deployed classifier of your own: python own_classifier.py STUDY"""

import sys
from pathlib import Path

import matplotlib.pyplot as plt
import pandas as pd
from sklearn.metrics import RocCurveDisplay
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

import opstate

card = opstate.train("eeg-workload", sys.argv[1], "models/svm", classifier=make_pipeline(StandardScaler(), SVC()))
print(f"AUC {card.evaluation['auc']:.3f} on held-out people; passes the gate: {card.evaluation['beats_baseline']}")

figure, axes = plt.subplots()
for operator, rows in pd.read_csv("models/svm/predictions.csv").groupby("operator"):
    RocCurveDisplay.from_predictions(rows["label"], rows["prediction"], name=operator, ax=axes)
figure.savefig("roc.png")

allow = 'allow = ["svm"]\n' if card.data.origin == "simulated" else ""  # a model of simulated people needs this
Path("svm.toml").write_text(f'[models]\neeg-workload = "models/svm"\n{allow}')
print("deploy it with: opstate run --config svm.toml")
