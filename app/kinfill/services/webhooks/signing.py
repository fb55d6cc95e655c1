"""Symmetric (`v1`) signatures, as the Standard Webhooks specification defines them."""

import hmac
import secrets
from base64 import b64encode


def generate_signing_key() -> bytes:
    return secrets.token_bytes(33)  # a multiple of 3, so that its base64 has no padding


def encode_secret(signing_key: bytes) -> str:
    return "whsec_" + b64encode(signing_key).decode()


def build_signature_headers(
    signing_key: bytes, message_id: str, timestamp: int, body: bytes
) -> dict[str, str]:
    signature = hmac.digest(signing_key, f"{message_id}.{timestamp}.".encode() + body, "sha256")
    return {
        "webhook-id": message_id,
        "webhook-timestamp": str(timestamp),
        "webhook-signature": "v1," + b64encode(signature).decode(),
    }
