"""The host's variables by which an agent reaches a provider's or a cloud's models."""

OPENAI = ("OPENAI_API_KEY", "OPENAI_BASE_URL")
ANTHROPIC = ("ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN", "ANTHROPIC_BASE_URL")

# Passed whether or not a switch is on: it may stand in the agent's own settings, and without its
# region a cloud falls back to the United States.
AWS_REGION = ("AWS_REGION", "AWS_DEFAULT_REGION")
AWS = (
    *("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN", "AWS_PROFILE"),
    *("AWS_BEARER_TOKEN_BEDROCK", "AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE"),
    *("AWS_ROLE_*", "AWS_WEB_IDENTITY_TOKEN_FILE", "AWS_CONTAINER_*", "AWS_CA_BUNDLE"),
    "AWS_ENDPOINT_URL*",
)
GOOGLE_CLOUD = (
    *("GOOGLE_APPLICATION_CREDENTIALS", "GOOGLE_CLOUD_*", "GCLOUD_PROJECT", "CLOUDSDK_CONFIG"),
)
AZURE = (
    *("AZURE_CLIENT_*", "AZURE_TENANT_ID", "AZURE_FEDERATED_TOKEN_FILE", "AZURE_AUTHORITY_HOST"),
    *("AZURE_CONFIG_DIR", "AZURE_TOKEN_CREDENTIALS"),
)
