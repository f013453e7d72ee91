models: [omni-moderation-latest, omni-moderation-2024-09-26]
kind: moderation
