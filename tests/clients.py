"""Drives a running server with the openai and ollama packages. Takes its address, and a picture of a squirrel."""

import base64
import sys
import unittest
from pathlib import Path

import ollama
import openai
from pydantic import BaseModel

URL, PICTURE = sys.argv[1], Path(sys.argv[2])
OWN, CHECKED, QUESTION = "smolvlm2-500m", "watchpost-alert", "What animal is this?"
DATA = "data:image/jpeg;base64," + base64.b64encode(PICTURE.read_bytes()).decode()
IMAGE = {"type": "image_url", "image_url": {"url": DATA}}


class Eyes(BaseModel):
    open: bool


class Animal(BaseModel):
    name: str
    eyes: Eyes
    colours: list[str]


class OpenAi(unittest.TestCase):
    client = openai.OpenAI(base_url=f"{URL}/v1", api_key="not-needed", max_retries=0)
    messages = ({"role": "user", "content": [IMAGE, {"type": "text", "text": QUESTION}]},)

    def ask(self, model=OWN, **options):
        return self.client.chat.completions.create(model=model, messages=self.messages, **options)

    def test_models(self):
        self.assertEqual([model.id for model in self.client.models.list()], [OWN, CHECKED])
        self.assertEqual(self.client.models.retrieve(CHECKED).id, CHECKED)

    def test_a_stream_adds_up_to_the_whole(self):
        whole = self.ask(max_tokens=20)
        self.assertIn("squirrel", whole.choices[0].message.content.lower())
        options = {"max_tokens": 20, "stream_options": {"include_usage": True}}
        with self.client.chat.completions.stream(model=OWN, messages=self.messages, **options) as stream:
            streamed = stream.get_final_completion()
        self.assertEqual(streamed.choices[0].message.content, whole.choices[0].message.content)
        self.assertEqual(streamed.usage, whole.usage)

    def test_stop(self):
        whole = self.ask(max_tokens=20).choices[0].message.content
        self.assertEqual(self.ask(stop=["irr"]).choices[0].message.content, whole.split("irr")[0])

    def test_parse(self):
        options = {"response_format": Animal, "max_tokens": 80}
        reply = self.client.chat.completions.parse(model=OWN, messages=self.messages, **options)
        self.assertIsInstance(reply.choices[0].message.parsed, Animal)

    def test_checked(self):
        self.assertNotIn("person", self.ask(CHECKED).model_extra["watchpost"]["kinds"])

    def test_errors(self):
        with self.assertRaisesRegex(openai.BadRequestError, "`n` is not supported"):
            self.ask(n=2)
        with self.assertRaisesRegex(openai.APIStatusError, "only chats"):
            self.client.embeddings.create(model=OWN, input="a")


class Ollama(unittest.TestCase):
    client = ollama.Client(host=URL)
    messages = ({"role": "user", "content": QUESTION, "images": [PICTURE]},)

    def test_models(self):
        for listing in [self.client.list(), self.client.ps()]:
            self.assertEqual([model.model for model in listing.models], [OWN, CHECKED])
        self.assertIn("vision", self.client.show(OWN).capabilities)

    def test_chat_and_generate_agree(self):
        options = {"num_predict": 20}
        whole = self.client.generate(OWN, QUESTION, images=[PICTURE], options=options)
        self.assertIn("squirrel", whole.response.lower())
        parts = self.client.chat(OWN, self.messages, options=options, stream=True)
        self.assertEqual("".join(part.message.content for part in parts), whole.response)
        self.assertEqual(self.client.generate(OWN).done_reason, "load")

    def test_format(self):
        reply = self.client.chat(OWN, self.messages, format=Animal.model_json_schema(), options={"num_predict": 80})
        self.assertIsInstance(Animal.model_validate_json(reply.message.content), Animal)

    def test_errors(self):
        with self.assertRaisesRegex(ollama.ResponseError, "only chats"):
            self.client.pull("llava")


unittest.main(argv=sys.argv[:1])
