"""We read the AWS CLI's files as botocore does."""

import random

import botocore.session
import pytest

PROFILES = ("default", "lab", "two words", "a.b-c")


def spell_section(chance, header, keys):
    indent = chance.choice(["", "", "  ", "\t"])
    lines = [f"[{header}]{chance.choice(['', '  ', ' ; why'])}"]
    for key, value in chance.sample(sorted(keys.items()), len(keys)):
        lines += chance.choice([[], [], [""], ["; region = no"], ["   # aws_access_key_id = no"]])
        name = chance.choice([key, key, key.upper()])
        lines.append(f"{indent}{name}{chance.choice(['=', ' = ', ': ', '  =  '])}{value}")
        if chance.random() < 0.3 and not any("s3 =" in line for line in lines):
            lines += [f"{indent}s3 =", f"{indent}  region = nested",
                      f"{indent}  aws_access_key_id = nested"]
    return lines


def generate(chance, is_config):
    headers = [(f"profile {name}" if " " not in name else f'profile "{name}"')
               if is_config else name for name in PROFILES]
    headers += ["default", "lab", "preview"] if is_config else ["profile lab"]
    headers += ["DEFAULT"] if chance.random() < 0.4 else []
    lines = []
    for number, header in enumerate(chance.sample(headers, len(headers))):
        label = f"{'config' if is_config else 'credentials'}-{number}"
        keys = {"output": "json"}
        if chance.random() < (0.8 if is_config else 0.4):
            keys |= {"aws_access_key_id": label, "aws_secret_access_key": "a=b:c"}
            if chance.random() < 0.5:
                keys["aws_session_token"] = f"{label}=#x ;y"
        if chance.random() < 0.5:
            keys["region"] = f"region-{label}"
        lines += spell_section(chance, header, keys)
    return chance.choice(["\n", "\r\n", "\r"]).join(lines)


@pytest.mark.parametrize("seed", range(12))
def test_generated_files_give_the_keys_and_region_that_botocore_finds(user, fake, seed):
    chance = random.Random(seed)
    config = user.write(user.home / ".aws/config", generate(chance, True))
    credentials = user.write(user.home / ".aws/credentials", generate(chance, False))
    del user.env["AWS_REGION"]
    fake.put("a", "a")
    for profile in PROFILES:
        session = botocore.session.Session(profile=profile)
        session.set_config_variable("config_file", str(config))
        session.set_config_variable("credentials_file", str(credentials))
        found = session.get_credentials()
        fake.region = session.get_config_variable("region") or "us-east-1"
        fake.record.clear()
        user.cp(f"s3://bucket/a,profile={profile}", "a")
        request = fake.record[0]
        assert (request.access_key, request.headers["x-amz-security-token"], request.region) == (
            (found.access_key, found.token, fake.region) if found else (None, None, None)), profile


@pytest.mark.parametrize("key, secret", [('"{}"', "'{}'"), ("{}  # old", "\xa0{}\xa0")],
                         ids=["quotes", "comment-and-no-break-space"])
def test_what_people_put_around_a_key_is_not_part_of_it(user, bucket, key, secret):
    user.write(user.home / ".aws/credentials", f"""[default]
aws_access_key_id = {key.format(user.env.pop("AWS_ACCESS_KEY_ID"))}
aws_secret_access_key = {secret.format(user.env.pop("AWS_SECRET_ACCESS_KEY"))}
""")
    user.write("a", "a")
    user.cp("a", f"{bucket.url}/a")
    assert bucket.get("a") == b"a"
