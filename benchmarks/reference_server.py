"""A conventional text model server: FastAPI, and DistilBERT in torch on one text a request.

It gives no reasons and logs nothing. Its head is untrained, which changes no timing.
"""

import sys

import torch
import uvicorn
from fastapi import Body, FastAPI
from transformers import AutoModelForSequenceClassification, AutoTokenizer

ENCODER = "distilbert/distilbert-base-uncased"

if __name__ == "__main__":
    app = FastAPI()
    tokenizer = AutoTokenizer.from_pretrained(ENCODER)
    network = AutoModelForSequenceClassification.from_pretrained(ENCODER).eval()

    @app.get("/ready")
    def check_ready() -> bool:
        return True

    @app.post("/v1/score")
    @torch.no_grad()
    def score_text(text: str = Body(embed=True)) -> dict[str, float]:
        tokens = tokenizer(text, return_tensors="pt", truncation=True, max_length=128)
        return {"pd": float(network(**tokens).logits.softmax(dim=1)[0, 1])}

    uvicorn.run(app, port=int(sys.argv[1]), log_level="warning")
