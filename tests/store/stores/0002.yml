sources:
  shop: {url: "sqlite:///shop.db"}
channels:
  log: {type: file, path: alerts.log}
owners:
  data: {warn: [log]}
discover:
  shop: {source: shop, owner: data}
