"""The same model as a page for colleagues. It needs Gradio.

deque service up languages-demo languages/app.py
"""

import gradio as gr
from model import predict


def guess(text: str) -> dict:
    return predict(text)["shares"]


demo = gr.Interface(guess, gr.Textbox(label="Text"), gr.Label(label="Language"), flagging_mode="never")

if __name__ == "__main__":
    demo.launch()
