"""The headings of a price table in other languages than English, one row a language."""

_ROLES = ("date", "time", "symbol", "open", "high", "low", "close", "adj_close", "volume")
# A cell's headings are apart by spaces, best first. Short words that are also tickers, such as MAX, are left out.
_HEADINGS = {
    "Chinese": "日期 交易日期 | 时间 | 股票代码 证券代码 代码 | 开盘 开盘价 "
    "| 最高 最高价 高 | 最低 最低价 低 | 收盘 收盘价 | | 成交量 交易量",
    "Chinese, traditional": "| 時間 | 證券代號 股票代號 | 開盤 開盤價 開市 | 最高價 "
    "| 最低價 | 收盤 收盤價 收市 | | 成交股數",
    "Czech": "| | | otevření | nejvyšší | nejnižší | závěr | | objem",
    "Danish, Norwegian": "dato | | | åbningskurs åpning | højeste høyeste | laveste | lukkekurs sluttkurs | | volum",
    "Dutch": "| tijd | | openingskoers | hoog hoogste | laag laagste | slotkoers laatste | |",
    "French": "| heure | | ouverture ouv | plus_haut | plus_bas | clôture dernier | clôture_ajustée |",
    "German": "datum | zeit uhrzeit | | eröffnung eröffn eröffnungskurs erster | hoch tageshoch höchstkurs "
    "| tief tagestief tiefstkurs | schluss schlusskurs zuletzt | | stücke stuecke stück volumen",
    "Indonesian": "tanggal | | | pembukaan | tertinggi | terendah | penutupan terakhir | |",
    "Italian": "data | | | apertura | massimo | minimo | chiusura ultimo | | volumi",
    "Japanese": "日付 日付け | 時刻 | 銘柄コード コード | 始値 | 高値 | 安値 | 終値 | 調整後終値 | 出来高",
    "Korean": "날짜 일자 | 시간 | 종목코드 | 시가 | 고가 | 저가 | 종가 | 수정종가 | 거래량",
    "Polish": "| czas | | otwarcie | najwyższy | najniższy | zamknięcie ostatnio | | wolumen wol",
    "Portuguese": "| | | abertura | máxima | mínima | fechamento | fechamento_ajustado |",
    "Russian": "дата | время | тикер | откр открытие | макс максимум | мин минимум | закрытие цена | | объём",
    "Spanish": "fecha | hora | | | máximo | | cierre | cierre_ajustado |",
    "Swedish": "| | | öppning öppningskurs | högst högsta | lägst lägsta | stängningskurs senaste | | volym",
    "Thai": "วันที่ | | | ราคาเปิด | ราคาสูงสุด สูงสุด | ราคาต่ำสุด ต่ำสุด | ราคาปิด ล่าสุด | | ปริมาณ",
    "Turkish": "tarih | saat | | aç\u0131l\u0131ş | yüksek | düşük | kapan\u0131ş şimdi | | hacim hac",
    "Vietnamese": "ngày | | | giá_mở_cửa mở_cửa | giá_cao_nhất cao_nhất | giá_thấp_nhất thấp_nhất "
    "| giá_đóng_cửa đóng_cửa | | khối_lượng",
}
_ROWS = [dict(zip(_ROLES, row.split("|"), strict=True)) for row in _HEADINGS.values()]


def translations(role: str) -> list[str]:
    """Every language's headings for a role, such as "close"."""
    return [heading for row in _ROWS for heading in row.get(role, "").split()]
