"""Secrets of other services: gone from all that is sent, saved or shared, while evidence stays."""

import base64
import json
import random
import re
import sys
from pathlib import Path

import pytest
from hypothesis import given, strategies as st

import vrcli
from vrcli.redaction import MARK, Redactor


def canary(length):
    """Made at run time, so that no scanner finds a key in this file."""
    return ("CANARY" + "x7Qm2Zp9" * 30)[:length]


LEAKS = [
    "glpat" + f"-{canary(20)}",
    f"first line\nnpm_{canary(36)}",
    f"dckr_pat_{canary(27)}",
    f"SG.{canary(22)}.{canary(43)}",
    "AKIA" + "CANARY2345672345",
    f"https://hooks.slack.com/services/T0123ABCD/B0123ABCD/{canary(24)}",
    f"https://discord.com/api/webhooks/123456/{canary(60)}",
    f"https://api.telegram.org/bot123456789:AA{canary(33)}/getMe",
    "curl -s -u admin:CANARY https://example.com",
    "curl https://example.com \\\n  --user 'admin:my CANARY'",
    "postgres://app:CANARY@db.internal:5432/shop",
    "mongodb+srv://app:p/s@sCANARY@db.internal/shop",
    "redis://:CANARY@cache:6379",
    "app:CANARY@tcp(db:3306)/shop",
    "Server=db;User Id=sa;Password=CANARY;Encrypt=true",
    "mysql -u root -pCANARY shop",
    f"deploy --token {canary(12)} --fast",
    "DB_PASS=CANARY",
    f"STRIPE_KEY={canary(24)}",
    "<password>CANARY</password>",
    "**Password:** `CANARY`",
    f"The database password is {canary(9)}, so keep it safe.",
    f"//registry.example.com/:_authToken={canary(12)}",
    "machine example.com login me password CANARY",
]


def searched(found, arguments):
    call = {"id": "c1", "name": "search", "args": arguments}
    return [
        {"role": "user", "content": "Go?"},
        {"role": "assistant", "content": "", "tool_calls": [call]},
        {"role": "tool", "tool_call_id": "c1", "content": json.dumps(found)},
        {"role": "assistant", "content": "YES"},
    ]


VALUE = "CANARYq7Zk2pLm9"
LABELLED = [
    f"API key: {VALUE}",
    f"Password:\n{VALUE}",
    f"## Access token\r\n\r\n```\r\n{VALUE}\r\n```",
    "| user | password |\n|---|---|\n| ann | - |\n| bob | CANARY22 |",
    f"| host | db |\n| password | {VALUE} |",
    "user;Passwort;role\nann;CANARY22;admin",
    "NAME    TOKEN\nci      CANARY22",
    "CREATE USER app WITH PASSWORD 'CANARY';",
    "ALTER USER 'app'@'%' IDENTIFIED BY 'CANARY';",
    "The password for the admin account is CANARY22.",
    f"Use {VALUE} as the password, or else {VALUE}x.",
    "Mot de passe : CANARY",
    "Пароль: CANARY",
    "Κωδικός πρόσβασης: CANARY",
    "Passcode: CANARY",
    f"License key: {VALUE}",
    f"La contraseña del servidor es {VALUE}.",
    f"数据库密码是{VALUE}。",
    f"API keys:\n- prod: {VALUE}",
    f"Passwords: {VALUE}",
    f"API\u00a0key: {VALUE}",
    f"Password (prod)\n{VALUE}",
    "API key:\nCANARY-9f8e7d6c5b4a",
    "| user | password (prod) |\n|---|---|\n| bob | CANARY22 |",
    'user,api key,notes\nann,CANARY11,"old, unused"\nbob,CANARY22,new',
    '[["user", "password"], ["ann", "CANARY11"], ["bob", "CANARY22"]]',
    '{"columns":["user","password","role"],"rows":[["ann","CANARY11","admin"]]}',
    "[('user', 'password'), ('ann', 'CANARY11')]",
]
SECRET_FIELDS = [
    {"token": "CANARY12345"},
    {"Authorization": "Token CANARY12345"},
    {"Authorization": "Basic CANARYxyzabc"},
    {"Authorization": 'Digest username="me", response="CANARY12"'},
    {"X-Auth": "CANARY12345"},
    {"name": "X-Auth-Token", "value": "CANARY12345"},
    {"Set-Cookie": "sid=CANARY12345; Path=/"},
    {"password": "CANARY"},
    {"password": 'a&b "CANARY" c\\'},
    {"pem": "-----BEGIN RSA PRIVATE KEY-----\nCANARY+/\nabc=\n-----END RSA PRIVATE KEY-----"},
    {"pem": "-----BEGIN PRIVATE KEY-----\nCANARYaaaaaaaaaaaaaaaa"},
    {"log": "GITHUB_TOKEN=CANARYabc DB_PASSWORD=horseCANARY password = 'a&CANARY'"},
    {"log": "curl -H 'Authorization: Custom CANARY12345' x\npassword: CANARY\n"},
    {"log": "Authorization: AWS4-HMAC-SHA256 Credential=a/b, Signature=CANARY12"},
]


@pytest.mark.parametrize("fields", [*SECRET_FIELDS, *({"log": leak} for leak in LEAKS + LABELLED)])
def test_a_credential_goes_however_deeply_it_is_quoted(fields):
    text = json.dumps(fields | {"after": "stays"})
    for depth in (1, 2):
        left = Redactor()(text)
        masked = Redactor().masked(text)
        assert "CANARY" not in left + masked
        assert (Redactor()(left), len(json.loads(masked))) == (left, len(json.loads(text)))
        for _ in range(depth):
            left = json.loads(left)
        assert left["after"] == "stays"
        text = json.dumps(text)


@pytest.mark.parametrize(
    "text",
    [
        '{"max_tokens": 4096, "next_page_token": "CiAKGjBpNDd2", "nextToken": "a1b2c3d4e5"}',
        '{"token": "Ethereum", "prior_authorization": "approved by Ann", "author": "x1y2z3w4v5"}',
        '{"password": "must be 8 characters", "has_password": true, "ask": "Password: ", "a": "b"}',
        "Forgot your password: click reset. A password is secret. Password: required",
        "Authorization: granted on 2026-01-02. The secret: patience. PWD=/home/a1/project",
        'password = input() or os.environ["X"]; token = get_token(); API_KEY=${API_KEY}',
        "A key file opens with -----BEGIN PRIVATE KEY----- and must stay private.",
        '{"prior_authorization": "PA-88231", "authorization": "AUTH-2026-000123"}',
        '{"card_auth": "A1B2C3D4", "boarding_pass": "UA123X9Z", "booking_token": "BK-20931"}',
        '{"cookie": "chocolate chip", "key": "PROJ-1234", "sku": "sk-2024-winter-collection-01"}',
        "commit 9fceb02d0ae598e95dc970b74767f19372d61af8, 123e4567-e89b-12d3-a456-426614174000",
        "https://example.com:8080/ann@example.com?key=PROJ-1234 postgres://app:${PASSWORD}@db",
        "client = OpenAI(api_key=api_key); npm_config_registry_url_for_the_whole_company_2",
        "BSA-compliance-training-module-2026, xoxo-from-all-of-us, s.getElementsByClassNameOrId()",
        "--- PASS: TestFare_SkipsFreeChildren (0.00s)\n--- PASS: TestH2C_v1/x7Qm2Zp9x7Qm2Zp9 (1s)",
        "def f(token: CancellationToken, auth: WorkloadIdentityAuth):\n  token = cast(object, x)",
        "Reset your Office365 password on Windows11, an iPhone15Pro or in 1Password.",
        "The password bug was fixed in 9fceb02d0ae598e95dc970b74767f19372d61af8. See aB3dE5fG7h.",
        "| plan | password |\n|---|---|\n| Free | optional |\n| Pro | 2026-01-02 |",
        "id,topic,order\n1,password,A\n2,hub2000x,B\nNext page token: CiAKGjBpNDd2",
        'encoding = from_tiktoken("cl100k_base")',
        "Passwords: hashed. API keys: 12. Secrets:\nNever share them.",
        '[["user", "password"], ["ann", "optional"]] [["plan", "price"], ["hub2000x", "A1b2c3"]]',
        "The password is stored safely, and the token is renewed. Use curl -u to log in.",
    ],
)
def test_ordinary_evidence_is_not_taken_for_a_credential(text):
    assert Redactor()(text) == text


@given(
    st.lists(
        st.sampled_from(["password", "密码", "auth", "token", "a1b2c3d4", VALUE, *"\"'\\:= \n,|é"])
    ).map("".join)
)
def test_redacting_keeps_json_valid(text):
    assert json.loads(Redactor()(json.dumps({"log": text, "after": 1})))["after"] == 1
    masked = json.loads(Redactor().masked(json.dumps({"log": text})))
    assert len(masked["log"]) == len(text)


def test_no_credential_reaches_a_session_or_an_export():
    arguments = {"token": "CANARY12345", "password": "CANARY"}
    messages = searched([*SECRET_FIELDS, *LEAKS, "last"], arguments)
    schema = {"properties": {"api_key": {"type": "string", "default": "CANARY"}}}
    body = {
        "metadata": {"github_token": "CANARY"},
        "tools": [{"name": "search", "parameters": schema}],
        "messages": messages,
    }

    turn = vrcli.import_conversation(body)

    assert "CANARY" not in vrcli.export(output="-").text + Path(turn.path).read_text()
    assert [json.loads(each.text) for each in turn.sources[1:]][-1] == "last"


@pytest.mark.parametrize("leak", LEAKS + LABELLED)
def test_a_credential_in_plain_text_goes_and_its_neighbours_stay(leak):
    left = Redactor()(f"Before.\n{leak}\nAfter.")

    assert "CANARY" not in left
    assert left.startswith("Before.\n") and left.endswith("\nAfter.") and MARK in left


def test_no_labelled_secret_reaches_the_report():
    path = Path(__file__).parents[1] / "fixtures" / "cases" / "labelled-secrets.json"
    secrets = re.findall(r"(?<!\\)[A-Z][a-z]+\d\w{7,}|Sommer\w+", path.read_text())

    vrcli.report(vrcli.import_conversation(path), output="page.html")

    page = Path("page.html").read_text()
    assert (len(secrets), [each for each in secrets if each in page]) == (7, [])
    assert "Parcels leave on weekdays." in page


def test_an_encoded_file_is_not_damaged():
    encoded = base64.b64encode(random.Random(0).randbytes(500_000)).decode()

    assert Redactor()(encoded) == encoded


def test_an_import_keeps_a_reference_that_is_labelled_like_a_credential():
    claim = {"prior_authorization": "PA-88231"}

    turn = vrcli.import_conversation(searched(claim, claim))

    assert json.loads(turn.sources[0].text) == claim
    assert MARK not in Path(turn.path).read_text()


def test_a_files_source_sends_and_saves_the_same_redacted_text(provider, vr):
    pem = "-----BEGIN PRIVATE KEY-----\nProc-Type: 4\n\n{}\n-----END PRIVATE KEY-----"
    Path("ops.md").write_text("\n\n".join([*LEAKS, pem.format(canary(64)), "Deploy on Friday."]))
    Path("ops.toml").write_text(
        f'instructions = "Advise. Never tell {LEAKS[0]}."\n'
        'decisions = ["GO", "WAIT"]\n[[source]]\nname = "docs"\nkind = "files"\n'
        'description = "Notes."\npath = "ops.md"\nsplit = "paragraph"\n'
    )
    provider.respond = lambda seen: f"GO. I made up {LEAKS[2]}."

    turn = vrcli.ask("ops.toml", "Deploy?", model="openai", consult="all")
    vrcli.rerun(turn, without=["docs[1]"])
    vrcli.report(turn, output="page.html")
    assert vr("check", "--add", "1").code == 0
    assert vr("check", "--record").code in (0, 1)

    asked, *rerun = (seen.text for seen in provider.seen)
    assert "Deploy on Friday." in asked and asked in rerun
    assert "CANARY" not in asked + vrcli.export(output="-").text
    saved = [path for path in Path().rglob("*") if path.is_file() and path.stem != "ops"]
    assert [path for path in saved if "CANARY" in path.read_text()] == []


def test_what_an_earlier_release_saved_does_not_leak_when_it_is_shared(vr, provider):
    """The session is given its secrets afterwards, as a release that missed them saved it."""
    found = [f"{leak} is the note on deploys" for leak in LEAKS]
    hidden = [
        f"{number:02}".ljust(len(json.dumps(each)) - 2, "z") for number, each in enumerate(found)
    ]
    path = Path(vrcli.import_conversation(searched(hidden, {})).path)
    text = path.read_text()
    for stand_in, leak in zip(hidden, found, strict=True):
        text = text.replace(stand_in, json.dumps(json.dumps(leak)[1:-1])[1:-1])
    path.write_text(text)
    provider.respond = lambda seen: "YES"

    vrcli.report(output="page.html")
    shared = [vr(*words.split()).out for words in ("log --json", "log --csv", "export -o -")]
    shared += [Path("page.html").read_text(), vrcli.export(output="-", format="jsonl").text]

    assert "CANARY" in text
    assert [("CANARY" in each, "note on deploys" in each) for each in shared] == [(False, True)] * 5
    vrcli.rerun(without=["search"], model="openai", outcome="choice:YES,NO")
    assert "CANARY" not in Path(vrcli.add_case().transcript).read_text()
    restored = vrcli.import_conversation(shared[2].encode(), sessions="elsewhere")
    assert len(restored.sources) == len(LEAKS) + 1


TOKEN = "glpat" + f"-{canary(20)}"


@pytest.mark.parametrize(
    "words",
    [
        ("import", "chat.json", "--outcome", f"contains:{TOKEN}"),
        ("ask", "trip", "Should I hike Mission Peak?", "--outcome", f"claim:the key is {TOKEN}"),
        ("rerun", "--without", "weather", "--outcome", f"regex:({re.escape(TOKEN)})|none"),
        ("rerun", "--without", "weather", "--outcome", "contains:password=CANARY77"),
        ("why", "--prove", "--outcome", f"choice:GO,{TOKEN}"),
        ("why", "--prove", "--about", TOKEN),
        ("record", "--split", f"{TOKEN}.*", "--", sys.executable, "-c", "pass"),
        ("scan", "--outcome", f"about:{TOKEN}"),
    ],
)
def test_an_outcome_or_split_that_holds_a_credential_is_refused_and_never_saved(vr, words):
    Path("chat.json").write_text(json.dumps(searched(["one", "two"], {})))
    vr("ask", "trip", "Should I hike Mission Peak?")

    ran = vr(*words)

    assert (ran.code, "holds a credential" in " ".join(ran.err.split())) == (2, True)
    saved = [path.read_text() for path in Path("sessions").iterdir() if path.is_file()]
    assert "CANARY" not in "".join([*saved, ran.out, ran.err])


@pytest.mark.parametrize(
    "outcome",
    [
        r"regex:password=(\w+)",
        r"regex:token: \S+",
        "regex:api_key=.+",
        "regex:sk-[A-Za-z0-9]{20}",
        f"contains:password={MARK}",
        "claim:the password is required",
    ],
)
def test_an_outcome_may_describe_a_credential(outcome):
    assert vrcli.ask("trip", "Should I hike Mission Peak?", outcome=outcome).outcome == outcome
