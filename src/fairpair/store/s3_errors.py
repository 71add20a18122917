"""Which of S3's errors no second try can mend, and what does mend them."""

from botocore.exceptions import (
    ClientError,
    NoCredentialsError,
    ParamValidationError,
    PartialCredentialsError,
    ProfileNotFound,
)

_KEYS = "Check AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or the Secret block fairpair-s3."
_REGION = "Set AWS_DEFAULT_REGION to the bucket's region."
_TOKEN = "Renew the credentials, with their AWS_SESSION_TOKEN."
_NAME = "Create the bucket, or correct its name in the store's URL."
_FIXES = {
    "AccessDenied": "Allow these keys s3:GetObject, s3:PutObject, s3:DeleteObject and "
    "s3:ListBucket there. A bucket with Object Lock may refuse them all the same.",
    "AuthorizationHeaderMalformed": _REGION,
    "ExpiredToken": _TOKEN,
    "InvalidAccessKeyId": _KEYS,
    "InvalidBucketName": _NAME,
    "InvalidToken": _TOKEN,
    "NoSuchBucket": _NAME,
    "NotImplemented": "Use a store that has conditional writes (If-None-Match).",
    "PermanentRedirect": _REGION,
    "RequestTimeTooSkewed": "Set this machine's clock.",
    "SignatureDoesNotMatch": _KEYS,
}
_OBJECT_LOCK = "Use a bucket without Object Lock, because a run replaces and deletes its own files."
_LOCK_WORDS = ("object lock", "objectlock", "worm", "retention", "legal hold")
# Statuses below 500 that say "not now": a timeout, a race with another write, a rate limit.
_PASSING_STATUSES = (408, 409, 429, 499)
_PASSING_CODES = ("RequestTimeout", "SlowDown", "IncompleteBody", "BadDigest")


def refusal(error: BaseException | None) -> str | None:
    """Return the store's answer and the fix if the error is for good, or None if it may pass."""
    if error is None:
        return None
    if isinstance(error, NoCredentialsError | PartialCredentialsError | ProfileNotFound):
        return f"{error}. {_KEYS}"
    if isinstance(error, ParamValidationError):
        return f"{str(error).splitlines()[-1].partition(':')[0]}. {_NAME}"
    if not isinstance(error, ClientError):
        return refusal(error.__cause__)  # s3fs wraps botocore's errors in Python's own.
    status = error.response.get("ResponseMetadata", {}).get("HTTPStatusCode", 500)
    code, words = (error.response.get("Error", {}).get(key) or "" for key in ("Code", "Message"))
    if status in _PASSING_STATUSES or code in _PASSING_CODES or (status >= 500 and status != 501):
        return None
    fix = _FIXES.get(code, "Check the bucket, the keys and AWS_ENDPOINT_URL.")
    if any(word in f"{code} {words}".lower() for word in _LOCK_WORDS):
        fix = _OBJECT_LOCK
    return f"the store answers {status} {code} ({words.rstrip('.')}). {fix}"
