select id, created_at, country, {{ var('amount', 'amount') }} as amount from {{ ref('cleaned') }}
