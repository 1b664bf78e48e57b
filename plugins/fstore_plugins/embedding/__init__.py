"""Text, lists and images as vectors."""

from typing import Any

from fstore.api import Operator, hookimpl
from fstore_plugins.embedding.image import EmbedImage
from fstore_plugins.embedding.similar import Similar
from fstore_plugins.embedding.text import EmbedText
from fstore_plugins.embedding.tfidf import TfIdf
from fstore_plugins.embedding.word2vec import Word2Vec


@hookimpl
def fstore_operators() -> list[type[Operator[Any]]]:
    return [TfIdf, Word2Vec, Similar, EmbedText, EmbedImage]
