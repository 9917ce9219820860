"""BERTopic with unbend in place of umap-learn.

    pip install . bertopic
    python examples/topics.py TEXTS.tsv --column text

BERTopic downloads its sentence model, all-MiniLM-L6-v2, on the first run.
"""

import argparse

import pandas as pd
from bertopic import BERTopic

import unbend

parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
parser.add_argument("table", help="a tab-separated file, gzipped or not")
parser.add_argument("--column", default="text")
parser.add_argument("--rows", type=int, default=3000, help="how many texts to sample")
arguments = parser.parse_args()

texts = pd.read_csv(arguments.table, sep="\t")[arguments.column].dropna()
texts = texts.sample(min(arguments.rows, len(texts)), random_state=0).tolist()

mapper = unbend.UMAP(n_neighbors=15, n_components=5, min_dist=0.0, metric="cosine")
model = BERTopic(umap_model=mapper)
model.fit(texts)
print(model.get_topic_info()[["Count", "Name"]].head(12).to_string(index=False))

topics, _ = model.transform(texts[:3])
for text, topic in zip(texts[:3], topics, strict=True):
    print(f"{model.topic_labels_[topic]}: {text}")
