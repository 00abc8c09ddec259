# Copy this file to nevermute.yaml. Every key is optional; docs/configuration.md lists them all.

providers:                       # add any OpenAI-compatible server; you choose its prefix
  lab: {base-url: "http://127.0.0.1:9000/v1", api-key-env: LAB_KEY}

digitalhuman:                    # defaults for every project
  model:
    primary: dashscope:qwen3.8-flash
    fallback: [openai:gpt-6-luna, local:qwen2.5-1.5b]
    timeout: 8s
    max-attempts: 2
    backoff: 300ms
  # speech-to-speech: openai:gpt-realtime-2.1    # answers calls first; the rest is its backup

projects:
  1:                             # http://localhost:8080/run/1
    name: 小语
    instructions: You are the museum's guide.
    greeting: 你好，我是小语。
    language: auto
    vocabulary: [青铜器, Shang dynasty]
    stt: [dashscope:fun-asr-realtime, local:whisper-base]
    tts: [local:piper, {model: local:kokoro, voice: zf_xiaoxiao}]
