"""The variables that keep DeepTutor's libraries from reporting to their makers.

Every process that runs under DeepTutor's interpreter gets them, and so does its web app. Our own dependencies report
nothing. Check this list again when a lock file changes.
"""

NO_TELEMETRY = {
    # onnxruntime sends usage events and a device id to Microsoft.
    "ORT_DISABLE_TELEMETRY": "1",
    # huggingface_hub describes the machine in its requests, and hf-xet reports on each download.
    "HF_HUB_DISABLE_TELEMETRY": "1",
    # openai-agents uploads each run, with its prompts, to OpenAI.
    "OPENAI_AGENTS_DISABLE_TRACING": "1",
    # litellm fetches two tables from GitHub, although it has its own copy of both.
    "LITELLM_LOCAL_MODEL_COST_MAP": "True",
    "LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS": "True",
    # Next.js sends usage events to Vercel.
    "NEXT_TELEMETRY_DISABLED": "1",
    # Many other libraries honour this convention.
    "DO_NOT_TRACK": "1",
}
