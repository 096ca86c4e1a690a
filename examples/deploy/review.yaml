executor: api
model: deepseek/deepseek-v4-pro
budget: {max_usd: 2}
