import jsonschema
from openapi_spec_validator import validate

from tests.support.stand_in import fails, says


def test_the_description_is_valid_and_fits_real_answers(serve, lab):
    lab.script("big", fails(503))
    lab.script("small", says("Hi."))
    web = serve()
    validate(api := web.get("/openapi.json").json())
    assert set(api["webhooks"]) == {"call.started", "call.handover", "call.ended"}
    operation = api["paths"]["/api/run/{project_id}/say"]["post"]
    for body, status in (({"text": "Hello"}, "200"), ({"text": ""}, "default")):
        jsonschema.validate(body, operation["requestBody"]["content"]["application/json"]["schema"])
        schema = operation["responses"][status]["content"]["application/json"]["schema"]
        answer = web.post("/api/run/1/say", json=body).json()
        jsonschema.validate(answer, schema | {"components": api["components"]})
